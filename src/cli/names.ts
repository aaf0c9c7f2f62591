// Finds the session that a user named.
import { statSync } from 'node:fs'
import { resolve } from 'node:path'
import { quote } from '../events/errors.ts'
import type { Turnlog } from '../open.ts'
import type { StoredLog } from '../contract/log.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { SessionRef } from '../store/reader.ts'
import { confirm } from './confirm.ts'
import { oneLine } from './output.ts'
import { checkStoreExists } from './store.ts'

export class NoSuchSession extends Error {}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile()
  } catch {
    return false
  }
}

async function completeId(log: Turnlog, prefix: string): Promise<string> {
  await checkStoreExists(log)
  const { sessions, problems } = await log.persistence.scan()
  const ids = new Set([
    ...sessions.map(({ header }) => header.id),
    ...problems.flatMap(({ sessionId }) => sessionId ?? []),
  ])
  const matches = [...ids].filter((id) => id.startsWith(prefix)).sort()
  if (matches.length === 1) return matches[0]!
  if (matches.length === 0) {
    throw new NoSuchSession(
      `no session or log file ${quote(prefix)} in ${log.location}; run "turnlog ls", or give --store`,
    )
  }
  const shown = matches.slice(0, 5).map(quote).join(', ') + (matches.length > 5 ? ', …' : '')
  throw new Error(`${quote(prefix)} begins ${matches.length} ids (${shown}); type more of it`)
}

/** What a user named: an id, the path of a log file, or the start of one id, tried in that order. It may be damaged. */
export async function findRef(log: Turnlog, name: string): Promise<SessionRef> {
  if (name === '')
    throw new Error('name a session by its id, the start of its id, or its file; "turnlog ls" lists them')
  const isId = await log.sessions.core.reader.peek(name).then(
    () => true,
    (error: unknown) => !(error instanceof SessionNotFoundError),
  )
  return isId ? name : isFile(name) ? { file: name } : completeId(log, name)
}

export async function findSession(log: Turnlog, name: string): Promise<{ ref: SessionRef; stored: StoredLog }> {
  const ref = await findRef(log, name)
  return { ref, stored: await log.sessions.core.reader.open(ref) }
}

/** The session whose log a file is, if that is one of the store's. */
export async function idInStore(log: Turnlog, ref: { readonly file: string }): Promise<string | undefined> {
  const { sessions, problems } = await log.persistence.scan()
  const revision = await log.sessions.core.reader.open(ref).then(
    (stored) => stored.revision,
    () => undefined,
  )
  const damaged = problems.find(({ path, kind }) => kind !== 'ignored' && path === resolve(ref.file))
  return sessions.find((session) => session.revision === revision)?.header.id ?? damaged?.sessionId
}

/** As `findRef`, for a command that needs the session to be in the store. */
export async function findId(log: Turnlog, name: string): Promise<string> {
  const ref = await findRef(log, name)
  const id = typeof ref === 'string' ? ref : await idInStore(log, ref)
  if (id === undefined) throw new Error(`${name} is not a session of ${log.location}; give its store with --store`)
  return id
}

/** Whether `findId` found this id by its start, and not by the whole id or a file. */
const wasCompleted = (name: string, id: string): boolean => name !== id && !isFile(name)

/**
 * As `findId`, for a command that changes the session. The start of an id may match another session tomorrow, so it is
 * taken only after a person at a terminal has seen the full id.
 */
export async function findIdToChange(
  log: Turnlog,
  name: string,
  { mayAsk = process.stdin.isTTY } = {},
): Promise<string> {
  const id = await findId(log, name)
  if (!wasCompleted(name, id) || (mayAsk && (await confirm(oneLine(`Do you mean session ${id}?`))))) return id
  throw new Error(
    `no session has the id ${quote(name)}, so nothing was changed; for ${JSON.stringify(id)}, give that in full`,
  )
}

/** With no names it gives `undefined`, which stands for every session. */
export async function findIds(log: Turnlog, names: readonly string[], find = findId): Promise<string[] | undefined> {
  const ids: string[] = []
  for (const name of names) ids.push(await find(log, name))
  return names.length > 0 ? ids : undefined
}
