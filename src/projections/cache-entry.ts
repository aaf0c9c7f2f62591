import type { SessionHeader } from '../events/header.ts'
import type { LogSummary } from '../session/log-state.ts'
import type { ProjectionRows } from './unit.ts'

const ENTRY_VERSION = 2

/** Where a log stood, for listings. */
export interface Activity {
  readonly events: number
  readonly lastTime: number
  readonly inTurn: boolean
}

/** One session's entry in the projection cache. */
export interface CacheEntry {
  readonly version: number
  readonly identity: string
  /** Of the log that the rows were folded from. A log that does not start with it needs a new fold. */
  readonly fingerprint: string
  /** The log's revision, if the rows and `activity` covered all of it. While that holds, the log need not be opened. */
  readonly revision: string | undefined
  readonly activity: Activity
  readonly rows: ProjectionRows
}

const identityOf = ({ createdAt, cwd }: SessionHeader): string => JSON.stringify([createdAt, cwd])

export const activityOf = ({
  seq,
  lastTime,
  lifecycle,
}: Pick<LogSummary, 'seq' | 'lastTime' | 'lifecycle'>): Activity => ({
  events: seq,
  lastTime,
  inTurn: lifecycle.inTurn,
})

export const entryFor = (header: SessionHeader, rest: Omit<CacheEntry, 'version' | 'identity'>): CacheEntry => ({
  version: ENTRY_VERSION,
  identity: identityOf(header),
  ...rest,
})

/** The stored value, unless it is from an earlier session that had the same id. */
export function entryOf(header: SessionHeader, stored: unknown): CacheEntry | undefined {
  const entry = stored as CacheEntry | undefined
  return entry?.version === ENTRY_VERSION && entry.identity === identityOf(header) ? entry : undefined
}
