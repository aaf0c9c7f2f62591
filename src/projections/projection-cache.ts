import type { CompleteBackend } from '../contract/backend.ts'
import type { LogVersion } from '../contract/log.ts'
import type { SummarisedSession, SummaryTable } from '../contract/summaries.ts'
import type { SessionHeader } from '../events/header.ts'
import { isSummaryUnit, rowsOf, rowSummaryOf, statesIn, unpack } from './summary.ts'
import type { ProjectionRows, ProjectionUnit } from './unit.ts'

const ENTRY_VERSION = 3

/** The rows of a fold, and the log that they were folded from. */
export interface CachedFold {
  /** A log that does not start with it needs a new fold. */
  readonly fingerprint: string
  /** The log's revision, if the rows covered all of it. While that holds, the log need not be opened. */
  readonly revision: string | undefined
  readonly events: number
  readonly rows: ProjectionRows
}

export interface CacheEntry extends CachedFold {
  readonly version: number
  readonly identity: string
}

/** Where folds are kept. Reading never fails, because a fold can be made again. */
export interface ProjectionCache {
  /** Whether the backend keeps it current by itself. */
  readonly isKeptByBackend: boolean
  read(ids: readonly string[]): Promise<unknown[]>
  readNow(id: string): unknown
  write(log: LogVersion, fold: CachedFold): Promise<void>
}

const identityOf = ({ createdAt, cwd, tenant }: SessionHeader): string => JSON.stringify([createdAt, cwd, tenant])

const entryFor = (header: SessionHeader, fold: CachedFold): CacheEntry => ({
  version: ENTRY_VERSION,
  identity: identityOf(header),
  ...fold,
})

/** The stored value, unless it is from an earlier session that had the same id. */
export function entryOf(header: SessionHeader, stored: unknown): CacheEntry | undefined {
  const entry = stored as CacheEntry | undefined
  return entry?.version === ENTRY_VERSION && entry.identity === identityOf(header) ? entry : undefined
}

export const derivedFolds = ({ cache }: CompleteBackend, kind: string): ProjectionCache => ({
  isKeptByBackend: false,
  read: (ids) => cache.read(kind, ids).catch(() => []),
  readNow: (id) => cache.readNow?.(kind, id),
  write: (log, fold) => cache.write(kind, log, entryFor(log.header, fold)),
})

function entryIn(session: SummarisedSession | undefined): CacheEntry | undefined {
  const states = unpack(session?.summary)
  if (!session || !states) return undefined
  const { header, revision, length } = session
  return entryFor(header, { fingerprint: revision, revision, events: length, rows: rowsOf(states, length - 1) })
}

const summaryFolds = (table: SummaryTable): ProjectionCache => ({
  isKeptByBackend: true,
  read: async (ids) => (await table.read(ids).catch(() => [])).map(entryIn),
  readNow: (id) => entryIn(table.readNow(id)),
  write: (log, { rows }) =>
    table.fill(
      log,
      rowSummaryOf(
        log.header,
        statesIn((key) => rows[key]?.val),
      ),
    ),
})

/** A database's summaries serve, unless the application has registered units of its own. */
export const cacheFor = (backend: CompleteBackend, units: readonly ProjectionUnit[]): ProjectionCache =>
  backend.summaries && units.every(isSummaryUnit)
    ? summaryFolds(backend.summaries)
    : derivedFolds(backend, 'projections')
