export interface Progress {
  readonly done: number
  readonly total: number
}

export type OnProgress = (progress: Progress) => void

/** For a call that may go through every session of a store. */
export interface WorkOptions {
  readonly signal?: AbortSignal
  /** Called with how many sessions are done, of those that need work. */
  readonly onProgress?: OnProgress
}
