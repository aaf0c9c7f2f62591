/** Raise it whenever the saved state, or what loading accepts, changes. Backends ignore snapshots of other versions. */
export const SNAPSHOT_VERSION = 2

/** The saved state of a log's first events. A backend offers one only if it knows those events to be unchanged. */
export interface ResumeSnapshot {
  /** The log's revision when this was saved. */
  readonly revision: string
  /** What was saved, as JSON gives it back. */
  readonly state: unknown
  /** The saved copy of the surface, or `undefined` if it is gone or damaged. */
  readSurface(): Buffer | undefined
}

export interface SnapshotUpdate {
  /** How many events the state covers. The update is dropped unless that is the whole log. */
  readonly seq: number
  readonly state: unknown
  /** Bytes for the copy of the surface: all of it, or what was added since the last save if `extendsCopy`. */
  readonly surface: Iterable<Buffer>
  readonly extendsCopy: boolean
}

/** Lets a long log resume without replaying its start. Without it, every log is replayed from its first event. */
export interface ResumeSnapshots {
  readonly snapshot: ResumeSnapshot | undefined
  /**
   * Resolves to whether it was saved. A save may fail, because a snapshot is disposable. It must leave nothing behind
   * if the log has been removed meanwhile.
   */
  saveSnapshot(update: SnapshotUpdate): Promise<boolean>
}
