import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { EventLog, type RecordHint } from '../session/event-log.ts'
import type { TornTail } from '../session/session.ts'
import type { DeferredNodes } from '../session/surface.ts'
import { Timeline } from '../session/timeline.ts'
import type { StoredLog } from './backend.ts'
import { Checkpointer } from './checkpointer.ts'
import { SessionPersistenceCorruptionError } from './errors.ts'
import { History } from './history.ts'

const RECORDS_BETWEEN_YIELDS = 1000

export interface LoadOptions extends RecordHint {
  readonly signal?: AbortSignal
  /** Hears every record that holds a seq of `from` or more, so that reading a log decodes it once. */
  readonly visit?: (record: StorageRecord) => void
  readonly from?: number
  /** The nodes of the surface at the log's checkpoint, if they are still in memory. */
  readonly surface?: DeferredNodes
}

/** A stored log that passed the checks of loading, but for `checkTypesAreKnown`. */
export interface LoadedLog {
  readonly history: History
  readonly timeline: Timeline
  readonly checkpointer: Checkpointer
  readonly tornTail: TornTail | undefined
}

/** Folds a stored log, from its checkpoint on if it has one. */
export async function loadLog(log: StoredLog, options: LoadOptions = {}): Promise<LoadedLog> {
  const { signal, visit, from = 0 } = options
  const { id } = log.header
  const history = new History(log)
  const checkpointer = new Checkpointer(history)
  const state = checkpointer.restore(options.surface)
  if (visit) {
    await history.fetch(from, state.seq)
    let visited = 0
    for (const record of history.records(from, state.seq, options)) {
      visit(record)
      if (++visited % RECORDS_BETWEEN_YIELDS === 0) await yieldToEventLoop()
      signal?.throwIfAborted()
    }
  }

  const replay = (stored: StorageRecord): void => {
    let record = stored
    if (isPackedRow(stored)) state.skip(stored)
    else record = state.replay(stored, id)
    if (record !== stored) history.hasOlderShapes = true
    if (state.seq > from) visit?.(record)
  }
  const tornTail = await log.replay(replay, signal).catch((error: unknown) => {
    // Records that we cannot judge may explain what looks like damage after them.
    if (error instanceof SessionPersistenceCorruptionError) state.checkTypesAreKnown(log.location)
    throw error
  })
  const timeline = new Timeline(id, new EventLog({ source: history, length: state.seq }), state)
  return { history, timeline, checkpointer, tornTail }
}
