/** A turn that the recorder began and has not brought to an end. It may still be running. */
export interface UnfinishedTurn {
  readonly id: string
  readonly turn: number
}

/**
 * An index of such turns, kept from the `unfinishedTurn` that comes with a batch. It may list a turn that has ended, because
 * the log is always checked. Without it, `watchInterrupted` is refused.
 */
export interface UnfinishedTurnIndex {
  /** It is polled, so it must not read the other sessions. It may leave out those that have an owner, or no activity since this time. */
  list(since: number): Promise<UnfinishedTurn[]>
}
