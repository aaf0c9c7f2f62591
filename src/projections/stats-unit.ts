import { type Fields, fieldsOf } from '../events/json.ts'
import { expandRow } from '../events/packed-rows.ts'
import type { ProjectionUnit } from './unit.ts'

export interface SessionStats {
  /** Turns that have a finished step. */
  readonly turns: number
  readonly steps: number
  /** From the start of each step to its answer. */
  readonly llmMs: number
  /** From each call to its result. */
  readonly toolMs: number
  /** From the start of each step to its first token, over `ttftSteps` steps. */
  readonly ttftMs: number
  readonly ttftSteps: number
  /** From each first token to the answer, which had `decodeTokens` tokens in all. */
  readonly decodeMs: number
  readonly decodeTokens: number
}

declare module './unit.ts' {
  interface ProjectionValues {
    sessionStats: SessionStats
  }
}

export interface StatsState {
  readonly stats: SessionStats
  readonly countedTurn: unknown
  /** The step that waits for its answer. */
  readonly step: {
    readonly turn: unknown
    readonly step: unknown
    readonly startedAt: number
    readonly firstTokenAt: number | null
  } | null
  readonly calls: readonly (readonly [id: unknown, time: number])[]
}

export const NO_STATS: SessionStats = {
  turns: 0,
  steps: 0,
  llmMs: 0,
  toolMs: 0,
  ttftMs: 0,
  ttftSteps: 0,
  decodeMs: 0,
  decodeTokens: 0,
}

const since = (start: number, end: number): number => Math.max(0, end - start)
const scalar = (value: unknown): unknown => (typeof value === 'object' ? null : (value ?? null))
const isWaiting = ({ step }: StatsState, data: Fields): boolean =>
  step !== null && step.turn === data.turn && step.step === data.step
const wantsToken = ({ step }: StatsState): boolean => step !== null && step.firstTokenAt === null

export function isToken({ type, text, argumentsDelta, name }: Fields): boolean {
  if (type === 'tool-call-delta') return !!argumentsDelta || name !== undefined
  return (type === 'text-delta' || type === 'reasoning-delta') && !!text
}

function withAnswer(state: StatsState, time: number, outputTokens: unknown): StatsState {
  const { startedAt, firstTokenAt } = state.step!
  const stats = { ...state.stats }
  stats.llmMs += since(startedAt, time)
  if (firstTokenAt !== null) {
    stats.ttftMs += since(startedAt, firstTokenAt)
    stats.ttftSteps++
    if (typeof outputTokens === 'number' && outputTokens >= 0) {
      stats.decodeMs += since(firstTokenAt, time)
      stats.decodeTokens += outputTokens
    }
  }
  return { ...state, stats, step: null }
}

function withResult(state: StatsState, time: number, callId: unknown): StatsState {
  const call = state.calls.find(([id]) => id === callId)
  if (!call) return state
  const stats = { ...state.stats, toolMs: state.stats.toolMs + since(call[1], time) }
  return { ...state, stats, calls: state.calls.filter((other) => other !== call) }
}

function withStepEnd(state: StatsState, turn: unknown): StatsState {
  const { turns, steps } = state.stats
  const stats = { ...state.stats, steps: steps + 1, turns: turn === state.countedTurn ? turns : turns + 1 }
  return { ...state, stats, countedTurn: turn, step: null }
}

export const statsUnit: ProjectionUnit<StatsState> = {
  key: 'sessionStats',
  stateVersion: 1,
  types: ['step/start', 'assistant/chunk', 'assistant/message', 'tool/call', 'tool/result', 'step/end', 'turn/end'],
  init: () => ({ stats: NO_STATS, countedTurn: null, step: null, calls: [] }),
  view: ({ stats }) => ({ ...stats }),
  applyRow: (state, row) => (wantsToken(state) ? expandRow(row).reduce(statsUnit.apply, state) : state),
  apply(state, event) {
    const { type, time } = event
    if (type === 'assistant/chunk' && !wantsToken(state)) return state
    const data = fieldsOf(event.data)
    switch (type) {
      case 'step/start':
        return {
          ...state,
          step: { turn: scalar(data.turn), step: scalar(data.step), startedAt: time, firstTokenAt: null },
        }
      case 'assistant/chunk':
        return isWaiting(state, data) && isToken(fieldsOf(data.chunk))
          ? { ...state, step: { ...state.step!, firstTokenAt: time } }
          : state
      case 'assistant/message':
        return isWaiting(state, data) ? withAnswer(state, time, fieldsOf(data.usage).outputTokens) : state
      case 'tool/call':
        return { ...state, calls: [...state.calls, [scalar(data.callId), time]] }
      case 'tool/result':
        return withResult(state, time, fieldsOf(fieldsOf(data.message).source).callId)
      case 'step/end':
        return withStepEnd(state, scalar(data.turn))
      default:
        return state.calls.length > 0 ? { ...state, calls: [] } : state
    }
  },
}
