export const ABORT_GRACE_MS = 1000

/** Settles as `work` does, unless the signal aborts and `work` is still going `grace` milliseconds later. */
export function untilAborted<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  grace: number | ((reason: unknown) => number) = 0,
): Promise<T> {
  if (!signal) return work
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined
    const giveUp = (): void => {
      const graceMs = typeof grace === 'number' ? grace : grace(signal.reason)
      if (graceMs > 0) timer = setTimeout(() => reject(signal.reason), graceMs)
      else reject(signal.reason)
    }
    if (signal.aborted) giveUp()
    else signal.addEventListener('abort', giveUp, { once: true })
    work.then(resolve, reject).finally(() => {
      clearTimeout(timer)
      signal.removeEventListener('abort', giveUp)
    })
  })
}
