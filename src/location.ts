import { homedir } from 'node:os'
import { fileURLToPath } from 'node:url'
import type { PostgresPool } from './backends/postgres/connections.ts'
import { isName, isObject } from './events/json.ts'
import type { Backend } from './contract/backend.ts'

/** A folder's path, `sqlite:PATH`, a `postgres://` URL, a `pg.Pool`, or a backend of your own. */
export type StoreLocation = string | URL | PostgresPool | Backend

export type ParsedLocation =
  | { readonly kind: 'folder' | 'sqlite'; readonly path: string }
  | { readonly kind: 'postgres'; readonly server: string | PostgresPool; readonly schema?: string }
  | { readonly kind: 'custom'; readonly backend: Backend }

export const DEFAULT_STORE = '~/.turnlog/sessions'

const withHome = (path: string): string => path.replace(/^~(?=$|[/\\])/, homedir)

/** No message here repeats the location, because it may hold a password. */
export function parseLocation(given: StoreLocation | undefined): ParsedLocation {
  if (isObject(given) && typeof given.lock === 'function')
    return { kind: 'custom', backend: given as unknown as Backend }
  if (isObject(given) && typeof given.connect === 'function')
    return { kind: 'postgres', server: given as unknown as PostgresPool }
  const location = given instanceof URL ? given.href : (given ?? (process.env.TURNLOG_STORE || DEFAULT_STORE))
  if (!isName(location))
    throw new TypeError(
      'the location must be a folder, "sqlite:PATH", a postgres:// URL, a pool or a backend with list, read and lock, with options second',
    )
  if (location.startsWith('file:')) return { kind: 'folder', path: fileURLToPath(location) }
  if (location.startsWith('sqlite:')) {
    const path = location.replace(/^sqlite:(\/\/)?/, '')
    if (path === '')
      throw new TypeError('give the database after "sqlite:", as in sqlite:./sessions.db or sqlite::memory:')
    return { kind: 'sqlite', path: withHome(path) }
  }
  // A folder may have a colon in its name, but one that begins like a database is a typing mistake.
  const scheme = /^([a-z][a-z\d+.-]+:\/\/|(sql|postgres|pg)\w*:)/i.exec(location)?.[0]
  if (!scheme) return { kind: 'folder', path: withHome(location) }
  if (!/^postgres(ql)?:\/\//i.test(scheme))
    throw new TypeError(`there is no ${scheme} store; give a folder, "sqlite:PATH" or a postgres:// URL`)
  if (/^[^/]*\/\/[^@/]*:(?!\d*\/[^@]*\?)[^@]*[/?#][^@]*@/.test(location))
    throw new TypeError('percent-encode the / ? or # in the password of the postgres:// URL')
  return { kind: 'postgres', server: location, schema: /[?&]schema=([^&]*)/.exec(location)?.[1] }
}
