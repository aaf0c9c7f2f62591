import type { Envelope } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { fieldsOf } from '../events/json.ts'
import type { ProjectionUnit } from './unit.ts'

/** Its payload is `{ set }`: a value for each label that changes, or `null` for one that goes. */
export const LABELS_EVENT = 'turnlog/labels'

export type Labels = Readonly<Record<string, string>>

/** What sessions are sorted and filtered by. */
export interface Overview {
  readonly lastActivity: number | null
  readonly inTurn: boolean
  readonly labels: Labels
}

/** Naming, labelling or merely opening a session does not move it up a list. */
const NOT_ACTIVITY: ReadonlySet<string> = new Set([
  LABELS_EVENT,
  'session/title',
  'session/title-llm-request',
  'session/end-seed',
])

/** Within a turn, the time moves no more often than this, which spares a database an update of its indexes. */
const TURN_RESOLUTION_MS = 1000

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
    if (type === 'turn/start' || type === 'turn/end')
      return { ...state, lastActivity: time, inTurn: type === 'turn/start' }
    return state.inTurn && time - state.lastActivity! < TURN_RESOLUTION_MS ? state : { ...state, lastActivity: time }
  },
}
