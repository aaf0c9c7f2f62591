import type { SessionHeader } from '../events/header.ts'
import type { LogSummary } from '../session/log-state.ts'
import type { ProjectionRows } from './unit.ts'

const NOTE_VERSION = 1

/** Where a log stood, for listings. */
export interface Activity {
  readonly events: number
  readonly lastTime: number
  readonly inTurn: boolean
}

/** One session's entry in the projection cache. */
export interface CacheNote {
  readonly version: number
  readonly identity: string
  /** Of the log that the rows were folded from. A log that does not start with it needs a new fold. */
  readonly mark: string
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

export const noteFor = (header: SessionHeader, rest: Omit<CacheNote, 'version' | 'identity'>): CacheNote => ({
  version: NOTE_VERSION,
  identity: identityOf(header),
  ...rest,
})

/** The stored value, unless it is from an earlier session that had the same id. */
export function noteOf(header: SessionHeader, stored: unknown): CacheNote | undefined {
  const note = stored as CacheNote | undefined
  return note?.version === NOTE_VERSION && note.identity === identityOf(header) ? note : undefined
}
