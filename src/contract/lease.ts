/** For a lock that runs out by time, because it cannot end with its process. */
export interface Lease {
  /** Rejects with `SessionOwnershipLostError` if the lease has run out and another writer has taken the session. */
  confirm(): Promise<void>
  /** Lets others take the session now. The lock goes on working for as long as nobody does. */
  lapse(): Promise<void>
}
