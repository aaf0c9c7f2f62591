import { statSync } from 'node:fs'
import { quote } from '../events/errors.ts'
import { open, type Turnlog } from '../open.ts'
import type { StoredLog } from '../store/backend.ts'
import { SessionNotFoundError } from '../store/errors.ts'
import type { ReadLog, SessionRef } from '../store/reader.ts'
import { tell } from './output.ts'

export interface CommonFlags {
  readonly store?: string
  readonly json?: boolean
}

export async function withStore<T>({ store }: CommonFlags, use: (log: Turnlog) => Promise<T>): Promise<T> {
  const log = await open(store, { onWarning: ({ message }) => tell(message) })
  try {
    return await use(log)
  } finally {
    await log.close()
  }
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile()
  } catch {
    return false
  }
}

async function completeId(log: Turnlog, prefix: string): Promise<string> {
  const { sessions, problems } = await log.persistence.scan()
  const ids = new Set([
    ...sessions.map(({ header }) => header.id),
    ...problems.flatMap(({ sessionId }) => sessionId ?? []),
  ])
  const matches = [...ids].filter((id) => id.startsWith(prefix)).sort()
  if (matches.length === 1) return matches[0]!
  if (matches.length === 0) {
    throw new Error(`no session or log file ${quote(prefix)} in ${log.location}; run "turnlog ls", or give --store`)
  }
  const shown = matches.slice(0, 5).map(quote).join(', ') + (matches.length > 5 ? ', …' : '')
  throw new Error(`${quote(prefix)} begins ${matches.length} ids (${shown}); type more of it`)
}

/** What a user named: an id, the path of a log file, or the start of one id, tried in that order. */
export async function findSession(log: Turnlog, name: string): Promise<{ ref: SessionRef; stored: StoredLog }> {
  if (name === '')
    throw new Error('name a session by its id, the start of its id, or its file; "turnlog ls" lists them')
  const { reader } = log.sessions
  try {
    return { ref: name, stored: await reader.open(name) }
  } catch (error) {
    if (!(error instanceof SessionNotFoundError)) throw error
  }
  const ref = isFile(name) ? { file: name } : await completeId(log, name)
  return { ref, stored: await reader.open(ref) }
}

/** Says on stderr what a reader of this log should know. */
export function tellOddities({ tornTail, timeline }: ReadLog): void {
  if (tornTail)
    tell(`the log ends in ${tornTail.length} bytes of an unfinished write; resuming it will move them aside`)
  for (const { type, seq } of timeline.state.pluginTypes) {
    tell(`event ${seq} has the unknown type ${quote(type)}; only a program that knows it can resume this session`)
  }
}
