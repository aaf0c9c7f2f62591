import { SessionNotFoundError } from '../contract/errors.ts'
import { fieldsOf } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { STOP_EVENT } from '../events/vocabulary.ts'
import type { StoreCore } from '../store/store-core.ts'
import { readTail } from '../store/tails.ts'
import type { Edit } from './edit.ts'
import { type EditOptions, editSession } from './sender.ts'

const STOP: Edit = { events: [{ type: STOP_EVENT, data: {} }] }
const TYPES = new Set(['turn/start', 'turn/end', STOP_EVENT])

async function stopFor(core: StoreCore, id: string): Promise<Edit | undefined> {
  if (core.live.get(id)) return STOP
  const { records, length, isRunning } = await readTail(core, id, { turns: 1, skipChunks: true, types: TYPES })
  const last = records.findLast((record) => !isPackedRow(record) && TYPES.has(record.type))
  const isInterrupted = fieldsOf(fieldsOf(last?.data).reason).kind === 'interrupted'
  // If this turn ends by itself and a waiting prompt begins the next, the stop must not reach that one.
  if (isRunning || isInterrupted) return { ...STOP, unless: { gained: 'prompt', since: length } }
  // An owner that has stored nothing yet is about to begin the turn that the user means.
  return (await core.reader.hasOwner(id)) ? STOP : undefined
}

/** Stops a session's turn in whichever process runs it, and keeps an interrupted one from being continued. */
export async function stopSession(core: StoreCore, id: string, options?: EditOptions): Promise<boolean> {
  try {
    const edit = await stopFor(core, id)
    if (edit) await editSession(core, id, edit, options)
    return edit !== undefined
  } catch (error) {
    if (error instanceof SessionNotFoundError) return false
    throw error
  }
}
