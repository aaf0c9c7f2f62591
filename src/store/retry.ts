import { setTimeout as sleep } from 'node:timers/promises'

export interface RetryPolicy {
  readonly waitMs: number
  readonly longestPauseMs: number
  isTransient(error: unknown): boolean
}

/** Tries again while the failure is one that may pass. The pauses grow, and vary so that rivals fall out of step. */
export async function retry<T>(
  attempt: () => T | Promise<T>,
  { waitMs, longestPauseMs, isTransient }: RetryPolicy,
): Promise<T> {
  const deadline = Date.now() + waitMs
  for (let pause = 1; ; pause = Math.min(pause * 2, longestPauseMs)) {
    try {
      return await attempt()
    } catch (error) {
      if (!isTransient(error) || Date.now() >= deadline) throw error
    }
    await sleep(pause * (0.5 + Math.random()))
  }
}
