/** The total is absent if the input is read as it goes. */
type OnProgress = (progress: { readonly done: number; readonly total?: number }) => void

const QUIET_MS = 500

/** Runs work that may take long, and says on stderr how far it is: in place on a terminal, else a line now and then. */
export async function withProgress<T>(verb: string, work: (onProgress: OnProgress) => Promise<T>): Promise<T> {
  let nextAt = Date.now() + QUIET_MS
  let isOnScreen = false
  const onProgress: OnProgress = ({ done, total }) => {
    if (Date.now() < nextAt) return
    const line = `turnlog: ${verb} ${done}${total === undefined ? '' : ` of ${total}`} sessions`
    isOnScreen = process.stderr.isTTY
    process.stderr.write(isOnScreen ? `\r${line}` : `${line}\n`)
    nextAt = Date.now() + (isOnScreen ? 100 : 2000)
  }
  try {
    return await work(onProgress)
  } finally {
    if (isOnScreen) process.stderr.write('\r\x1b[K')
  }
}
