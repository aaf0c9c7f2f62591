/**
 * The sessions of one tenant, or with `undefined`, those that have none. Where a scope is optional, leaving it out means
 * the whole store. The store checks every answer itself, so a backend takes a scope only as a way to read less.
 */
export interface Scope {
  readonly tenant: string | undefined
}
