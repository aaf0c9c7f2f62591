/** A change to one session that takes several steps, recorded before the first of them. */
export interface Intent {
  /** Random, and 32 hexadecimal digits. */
  readonly token: string
  readonly kind: 'remove' | 'erase' | 'move'
  readonly sessionId: string
  /** Stands for the session's tenant: 32 hexadecimal digits, or empty if it has none. */
  readonly tenantKey: string
}

/**
 * The maintenance that has begun and not finished. Without a journal, intents are kept in memory, so a deletion that is
 * killed may leave the session's blobs or index entries behind.
 */
export interface MaintenanceJournal {
  /** Resolves once the intent is durable. */
  add(intent: Intent): Promise<void>
  pending(): Promise<Intent[]>
  /** Forgets intents that have been carried out. */
  finish(intents: readonly Intent[]): Promise<void>
}
