import type { Envelope } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import {
  ATTEMPT_EVENT,
  ERASURE_EVENT,
  LABELS_EVENT,
  RATING_EVENT,
  REWIND_EVENT,
  STOP_EVENT,
  USAGE_EVENT,
} from '../events/vocabulary.ts'
import { TOOL_NOT_STARTED, TOOL_OUTCOME_UNKNOWN } from '../session/closers.ts'
import type { ProjectionUnit } from './unit.ts'

export type Labels = Readonly<Record<string, string>>

/** What sessions are sorted and filtered by. */
export interface Overview {
  readonly lastActivity: number | null
  readonly inTurn: boolean
  readonly labels: Labels
  /** Its last turn ended blocked, to wait for an approval or a result. */
  readonly isWaiting?: true
}

/** Naming, labelling, rating, erasing or merely opening a session does not move it up a list. */
const NOT_ACTIVITY: ReadonlySet<string> = new Set([
  LABELS_EVENT,
  USAGE_EVENT,
  ATTEMPT_EVENT,
  STOP_EVENT,
  ERASURE_EVENT,
  RATING_EVENT,
  'feedback/record',
  'session/title',
  'session/title-llm-request',
  'session/end-seed',
  'step/end',
])

/** Within a turn, the time moves no more often than this, which spares a database an update of its indexes. */
const TURN_RESOLUTION_MS = 1000

/** Whoever next opens a crashed session writes these, and may only have come to rename it. */
function isCloser(type: string, { reason, error }: Fields): boolean {
  if (type === 'turn/end') return fieldsOf(reason).kind === 'interrupted'
  const { code } = fieldsOf(error)
  return type === 'tool/result' && (code === TOOL_NOT_STARTED || code === TOOL_OUTCOME_UNKNOWN)
}

export const withLabels = (labels: Labels, changes: unknown): Labels =>
  Object.fromEntries(
    Object.entries({ ...labels, ...fieldsOf(changes) }).filter(
      (entry): entry is [string, string] => typeof entry[1] === 'string',
    ),
  )

/** A fork is new, though all its events may be old. */
export const lastActivityOf = ({ createdAt, parentSession }: SessionHeader, { lastActivity }: Overview): number =>
  lastActivity === null || (parentSession !== undefined && lastActivity < createdAt) ? createdAt : lastActivity

export const overviewUnit: ProjectionUnit<Overview> = {
  key: 'turnlog/overview',
  stateVersion: 1,
  skipsChunks: true,
  init: () => ({ lastActivity: null, inTurn: false, labels: {} }),
  apply(state, { type, time, data }: Envelope) {
    if (type === LABELS_EVENT) return { ...state, labels: withLabels(state.labels, fieldsOf(data).set) }
    if (NOT_ACTIVITY.has(type)) return state
    if (isCloser(type, fieldsOf(data))) return type === 'turn/end' ? { ...state, inTurn: false } : state
    if (type === 'turn/start' || type === 'turn/end' || (type === REWIND_EVENT && !state.inTurn)) {
      const isWaiting = fieldsOf(fieldsOf(data).reason).kind === 'blocked'
      return {
        labels: state.labels,
        lastActivity: time,
        inTurn: type === 'turn/start',
        ...(isWaiting && { isWaiting }),
      }
    }
    return state.inTurn && time - state.lastActivity! < TURN_RESOLUTION_MS ? state : { ...state, lastActivity: time }
  },
}
