import { blocksOf } from '../events/content.ts'
import { quote, refuse } from '../events/errors.ts'
import { type Envelope, restoredFrom } from '../events/event.ts'
import { type Fields, fieldsOf, isInt, isName } from '../events/json.ts'

/** A call that an assistant message asked for, and that has no result yet. */
export interface PendingCall {
  readonly id: string
  readonly step: number
  /** The seq of its `tool/call`, once it has one. */
  readonly callSeq?: number
}

/** Where a log stands in its turns, steps and calls. Immutable plain JSON, so forks and snapshots can share it. */
export interface Lifecycle {
  /** The latest turn, or 0. */
  readonly turn: number
  readonly inTurn: boolean
  /** The latest step of that turn, or 0. */
  readonly step: number
  readonly inStep: boolean
  /** The seq of the latest `step/start`, or -1. */
  readonly stepSeq: number
  readonly pending: readonly PendingCall[]
  /** The ids of `tool/call` events with no result yet, whether or not a message asked for them. */
  readonly running: readonly string[]
}

const NO_CALLS = { pending: [], running: [] }

export const BEFORE_FIRST_TURN: Lifecycle = { turn: 0, inTurn: false, step: 0, inStep: false, stepSeq: -1, ...NO_CALLS }

/** A loaded log may have any payload here, and the closers made from it must still load. */
const ordinalOr = (value: unknown, fallback: number): number => (isInt(value) && value >= 1 ? value : fallback)

const callIdOfResult = (data: Fields): unknown => fieldsOf(fieldsOf(data.message).source).callId

const without = <T>(items: readonly T[], index: number): readonly T[] => (index < 0 ? items : items.toSpliced(index, 1))

function withRequestedCalls(at: Lifecycle, event: Envelope, data: Fields): Lifecycle {
  const step = ordinalOr(data.step, at.step)
  const isRepeat = (id: string): boolean => event.surfaceOp !== 'append' && at.pending.some((call) => call.id === id)
  const calls = blocksOf(data.message).flatMap(({ type, id }) =>
    type === 'tool-call' && isName(id) && !isRepeat(id) ? [{ id, step }] : [],
  )
  return calls.length === 0 ? at : { ...at, pending: [...at.pending, ...calls] }
}

function withStartedCall(at: Lifecycle, id: string, callSeq: number): Lifecycle {
  const index = at.pending.findIndex((call) => call.id === id && call.callSeq === undefined)
  const pending = index < 0 ? at.pending : at.pending.with(index, { ...at.pending[index]!, callSeq })
  return { ...at, pending, running: [...at.running, id] }
}

function withAnsweredCall(at: Lifecycle, event: Envelope, id: unknown): Lifecycle {
  // Some servers give every call the same id. Then the citation tells which one was answered.
  const cited = at.pending.findIndex((call) => call.id === id && call.callSeq === event.sourceEventSeqs?.[0])
  const index = cited >= 0 ? cited : at.pending.findIndex((call) => call.id === id)
  return { ...at, pending: without(at.pending, index), running: without(at.running, at.running.indexOf(id as string)) }
}

/** The lifecycle after one more event. It accepts any order, as loading does. */
export function advance(at: Lifecycle, event: Envelope): Lifecycle {
  const data = fieldsOf(event.data)
  switch (event.type) {
    case 'turn/start':
      return { ...at, turn: ordinalOr(data.turn, at.turn + 1), inTurn: true, step: 0, inStep: false, ...NO_CALLS }
    case 'turn/end':
      return { ...at, turn: Math.max(at.turn, ordinalOr(data.turn, 0)), inTurn: false, inStep: false, ...NO_CALLS }
    case 'step/start':
      return { ...at, step: ordinalOr(data.step, at.step + 1), inStep: true, stepSeq: event.seq }
    case 'step/end':
      return { ...at, inStep: false, ...NO_CALLS }
    case 'assistant/message':
      return at.inTurn || restoredFrom(event) === undefined ? withRequestedCalls(at, event, data) : at
    case 'tool/call':
      return isName(data.callId) ? withStartedCall(at, data.callId, event.seq) : at
    case 'tool/result':
      return withAnsweredCall(at, event, callIdOfResult(data))
    default:
      return at
  }
}

function checkInTurn(at: Lifecycle, turn: unknown = at.turn): void {
  if (!at.inTurn) refuse('no turn is open; append turn/start first')
  if (turn !== at.turn) refuse(`it names turn ${quote(turn)}, but turn ${at.turn} is open`)
}

export function checkInStep(at: Lifecycle, turn: unknown, step: unknown): void {
  checkInTurn(at, turn)
  if (!at.inStep) refuse('no step is open; append step/start first')
  if (step !== at.step) refuse(`it names step ${quote(step)}, but step ${at.step} is open`)
}

function checkBetweenSteps(at: Lifecycle, turn: unknown): void {
  checkInTurn(at, turn)
  if (at.inStep) refuse(`step ${at.step} is still open; append step/end first`)
}

/** A result that says its outcome is unknown may cite a call of an earlier turn, in which a process died. */
function checkHasCall(at: Lifecycle, { sourceEventSeqs = [] }: Envelope, data: Fields): void {
  const [id, { code }] = [callIdOfResult(data) as string, fieldsOf(data.error)]
  if (at.running.includes(id) || code === 'TOOL_NOT_STARTED') return
  if (code === 'TOOL_OUTCOME_UNKNOWN' && sourceEventSeqs[0]! < at.stepSeq) return
  refuse(`this step has no unanswered tool/call with the id ${quote(id)}`)
}

/** Refuses a new event that is out of turn, step or call order. */
export function checkOrder(at: Lifecycle, event: Envelope): void {
  if (typeof event.surfaceOp === 'object' || (!at.inTurn && restoredFrom(event) !== undefined)) return
  const data = fieldsOf(event.data)
  switch (event.type) {
    case 'turn/start':
      if (at.inTurn) refuse(`turn ${at.turn} is still open; append turn/end first`)
      if (data.turn !== at.turn + 1) refuse(`the next turn is ${at.turn + 1}, not ${quote(data.turn)}`)
      return
    case 'turn/end':
      return checkBetweenSteps(at, data.turn)
    case 'step/start':
      checkBetweenSteps(at, data.turn)
      if (data.step !== at.step + 1) refuse(`the next step is ${at.step + 1}, not ${quote(data.step)}`)
      return
    case 'step/end':
    case 'assistant/chunk':
    case 'assistant/message':
    case 'tool/call':
      return checkInStep(at, data.turn, data.step)
    case 'tool/result':
      checkInStep(at, data.turn, data.step)
      return checkHasCall(at, event, data)
    case 'todo/write':
    case 'request/header':
    case 'request/context':
      return checkInTurn(at)
  }
}
