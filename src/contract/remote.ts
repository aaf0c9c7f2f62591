/** For a log on another machine, whose `records` serves only what has been fetched. */
export interface RemoteLog {
  /** Makes the seqs in `[from, to)` available to `records`. */
  fetch(from: number, to: number): Promise<void>
}
