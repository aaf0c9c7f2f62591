import { quote } from '../events/errors.ts'
import { fieldsOf } from '../events/json.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { Turnlog } from '../open.ts'
import { SessionForkError } from '../session/fork.ts'
import type { StoredLog } from '../contract/log.ts'
import { findSession } from './names.ts'
import { oneLine, print, printJson } from './output.ts'
import { type CommonFlags, withLocation } from './store.ts'

interface ForkFlags extends CommonFlags {
  readonly at?: number
  readonly turn?: number
  readonly id?: string
}

async function endOfTurn(log: Turnlog, stored: StoredLog, turn: number): Promise<number> {
  const ends = new Map<unknown, number>()
  const visit = (record: StorageRecord): void =>
    void (record.type === 'turn/end' && ends.set(fieldsOf(record.data).turn, record.seq))
  const { closers } = await log.sessions.core.reader.read(stored, { visit })
  closers.forEach(visit)
  const seq = ends.get(turn)
  if (seq !== undefined) return seq
  throw new Error(`session ${quote(stored.header.id)} has no finished turn ${turn}; it has ${ends.size} finished turns`)
}

export function fork(name: string, flags: ForkFlags): Promise<void> {
  return withLocation(flags, async (log) => {
    const { ref, stored } = await findSession(log, name)
    const boundary = flags.turn === undefined ? flags.at : await endOfTurn(log, stored, flags.turn)
    const child = await log.sessions.forkStored(ref, boundary, flags.id).catch((error: unknown) => {
      if (!(error instanceof SessionForkError)) throw error
      const advice = error.code === 'SESSION_ALREADY_EXISTS' ? 'choose another --id' : '--turn N forks after turn N'
      throw new Error(`${error.message} (${advice})`)
    })
    await log.sessions.release(child)
    if (flags.json) printJson(child.header)
    else print(oneLine(child.id))
  })
}
