import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { ScanOptions } from '../contract/files.ts'
import type { StoredLog } from '../contract/log.ts'
import { refuse, SessionTooLargeError, SessionValidationError } from '../events/errors.ts'
import { isPackedRow, seqAfter, type StorageRecord } from '../events/packed-rows.ts'
import { EventLog, type RecordHint } from '../session/event-log.ts'
import type { TornTail } from '../session/session.ts'
import type { DeferredNodes } from '../session/surface.ts'
import { Timeline } from '../session/timeline.ts'
import { Snapshotter } from './snapshotter.ts'
import { SessionPersistenceCorruptionError } from '../contract/errors.ts'
import { History } from './history.ts'

const RECORDS_BETWEEN_YIELDS = 1000
const REPLAYED_EVENTS_AT_ONCE = 20_000

export interface LoadOptions extends RecordHint, ScanOptions {
  /** Called with every record that holds a seq of `from` or more, so that reading a log decodes it once. */
  readonly visit?: (record: StorageRecord) => void
  readonly from?: number
  /** The nodes of the surface at the log's snapshot, if they are still in memory. */
  readonly surface?: DeferredNodes
}

/** A stored log that passed the checks of loading, but for `checkTypesAreKnown`. */
export interface LoadedLog {
  readonly history: History
  readonly timeline: Timeline
  readonly snapshotter: Snapshotter
  readonly tornTail: TornTail | undefined
}

/** Hands over each record from seq `from` on, of a log whose length is known. */
async function replayRecords(
  log: StoredLog,
  from: number,
  visit: (record: StorageRecord) => void,
  signal: AbortSignal | undefined,
): Promise<undefined> {
  const { length } = log
  let seq = from
  try {
    while (seq < length) {
      const to = Math.min(length, seq + REPLAYED_EVENTS_AT_ONCE)
      await log.remote?.fetch(seq, to)
      for (const record of log.records(seq, to)) {
        visit(record)
        seq = seqAfter(record)
      }
      if (seq < to) refuse('its events end before its length')
      if (seq < length) await yieldToEventLoop()
      signal?.throwIfAborted()
    }
  } catch (error) {
    throw error instanceof SessionValidationError
      ? new SessionPersistenceCorruptionError(log.location, { seq }, error)
      : error
  }
}

/** Folds a stored log, from its snapshot on if it has one. */
export function loadLog(log: StoredLog, options: LoadOptions = {}): Promise<LoadedLog> {
  return fold(log, options).catch((error: unknown) => {
    const lacksLocation = error instanceof SessionTooLargeError && !error.location
    throw lacksLocation ? new SessionTooLargeError(error.message, log.location) : error
  })
}

async function fold(log: StoredLog, options: LoadOptions): Promise<LoadedLog> {
  const { signal, visit, from = 0 } = options
  const { id } = log.header
  const history = new History(log)
  const snapshotter = new Snapshotter(history)
  const state = snapshotter.restore(options.surface)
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
  const replaying = log.file ? log.file.scan(replay, options) : replayRecords(log, state.seq, replay, signal)
  const tornTail = await replaying.catch((error: unknown) => {
    // Records that we cannot judge may explain what looks like damage after them.
    if (error instanceof SessionPersistenceCorruptionError) state.checkTypesAreKnown(log.location)
    throw error
  })
  const timeline = new Timeline(id, new EventLog({ source: history, length: state.seq }), state)
  return { history, timeline, snapshotter, tornTail }
}
