import { DEFAULT_STORE, parseLocation } from '../location.ts'
import { open, type Turnlog } from '../open.ts'
import { adviseOn, tell } from './output.ts'

export interface CommonFlags {
  readonly store?: string
  readonly tenant?: string
  readonly json?: boolean
}

const noStoreAt = ({ location }: Turnlog): string => `there is no store at ${location}; check --store or TURNLOG_STORE`

/** The default store is simply empty until it is first written. */
async function isMissing({ location, sessions }: Turnlog): Promise<boolean> {
  const usual = parseLocation(DEFAULT_STORE)
  return !('path' in usual && usual.path === location) && !(await sessions.core.backend.catalog.storeExists())
}

/** A mistyped location must not read as an empty store. */
export async function checkStoreExists(log: Turnlog): Promise<void> {
  if (await isMissing(log)) throw new Error(noStoreAt(log))
}

/** For a server, which may be started before the program whose sessions it is to show. */
export async function warnIfNoStore(log: Turnlog): Promise<void> {
  if (await isMissing(log)) tell(noStoreAt(log))
}

/** For a command that may make the store, or that names a session, which may be a log file outside any store. */
export async function withLocation<T>({ store, tenant }: CommonFlags, use: (log: Turnlog) => Promise<T>): Promise<T> {
  adviseOn(store)
  const log = await open(store, { onWarning: ({ message }) => tell(message), telemetry: { mode: 'DISABLED' } })
  try {
    return await use(tenant === undefined ? log : log.tenant(tenant))
  } finally {
    await log.close()
  }
}

/** For a command that needs the store to exist. */
export const withStore = <T>(flags: CommonFlags, use: (log: Turnlog) => Promise<T>): Promise<T> =>
  withLocation(flags, (log) => checkStoreExists(log).then(() => use(log)))
