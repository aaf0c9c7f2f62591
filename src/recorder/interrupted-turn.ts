// Tells from a log's last turn whether it is to be continued.
import { type Envelope, isNewMessage } from '../events/event.ts'
import { fieldsOf, isUint } from '../events/json.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { ATTEMPT_EVENT, HANDOVER_EVENT, RECOVERY_EVENT, REWIND_EVENT, STOP_EVENT } from '../events/vocabulary.ts'
import type { Timeline } from '../session/timeline.ts'
import { tailOfTimeline } from '../store/tails.ts'

export interface InterruptedTurn {
  readonly turn: number
  /** The turn that began the work. It is an earlier one if this turn was itself a recovery. */
  readonly firstTurn: number
  /** When it last wrote anything. */
  readonly time: number
  /** How many times a watcher has had it continued since it began, or was last handed over. */
  readonly attempts: number
  /** The time of the latest attempt that has not yet led to a new turn. */
  readonly attemptedAt: number | undefined
  readonly wasGivenUp: boolean
  /** From its `turn/start` to the end of the log, without chunks. */
  readonly events: readonly Envelope[]
}

/** The last turn, if it was interrupted and has not since been stopped, taken back or followed by a prompt. */
export function interruptedTurnIn(records: readonly StorageRecord[]): InterruptedTurn | undefined {
  const all = records.filter((record): record is Envelope & StorageRecord => !isPackedRow(record))
  const events: Envelope[] = all.slice(
    Math.max(
      0,
      all.findLastIndex(({ type }) => type === 'turn/start'),
    ),
  )
  const end = events.find(({ type }) => type === 'turn/end')
  const { turn, reason } = fieldsOf(end?.data)
  if (!end || fieldsOf(reason).kind !== 'interrupted' || !isUint(turn)) return undefined
  const callsItOff = (event: Envelope): boolean =>
    event.type === STOP_EVENT || event.type === REWIND_EVENT || (event.seq > end.seq && isNewMessage(event))
  if (events.some(callsItOff)) return undefined

  const last = (wanted: string): Envelope | undefined => events.findLast(({ type }) => type === wanted)
  const { turn: firstTurn, attempts: earlierAttempts } = fieldsOf(last(RECOVERY_EVENT)?.data)
  const { attempt = last(HANDOVER_EVENT) ? 0 : earlierAttempts, gaveUp } = fieldsOf(last(ATTEMPT_EVENT)?.data)
  return {
    turn,
    firstTurn: isUint(firstTurn) ? firstTurn : turn,
    time: end.time,
    attempts: isUint(attempt) ? attempt : 0,
    attemptedAt: last(ATTEMPT_EVENT)?.time,
    wasGivenUp: gaveUp === true,
    events,
  }
}

/** Of a log that is open under its lock, where a crashed turn has been closed. */
export const interruptedTurnOf = async (timeline: Timeline): Promise<InterruptedTurn | undefined> =>
  interruptedTurnIn((await tailOfTimeline(timeline, { turns: 1, skipChunks: true })).records)
