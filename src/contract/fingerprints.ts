/**
 * Tells a log that has only grown from one that was rewritten, so that derived data is extended and not built again.
 * Without it, the revision stands in for the fingerprint, and any change to a log invalidates what was derived from it.
 */
export interface PrefixFingerprints {
  /** Identifies the log's first `length` events. */
  readonly fingerprint: string
  /** Whether the log still begins with the events that had this fingerprint. Only a remote log may answer later. */
  startsWith(fingerprint: string): boolean | Promise<boolean>
}
