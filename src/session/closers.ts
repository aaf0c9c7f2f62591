import type { Envelope, SessionEvent, SessionEventMap, SurfaceMarks } from '../events/event.ts'
import { deepFreeze } from '../events/json.ts'
import { advance, BEFORE_FIRST_TURN, type Lifecycle, type PendingCall } from './lifecycle.ts'

export const TOOL_OUTCOME_UNKNOWN = 'TOOL_OUTCOME_UNKNOWN'
export const TOOL_NOT_STARTED = 'TOOL_NOT_STARTED'

const STARTED = {
  error: { name: 'ToolOutcomeUnknownError', code: TOOL_OUTCOME_UNKNOWN },
  text:
    'The agent stopped while this tool was running, and no result was saved. The call may or may not have taken ' +
    'effect. Call it again only if it changes nothing or is safe to run twice. Otherwise check the actual state, ' +
    'or ask the user, first.',
}
const NOT_STARTED = {
  error: { name: 'ToolNotStartedError', code: TOOL_NOT_STARTED },
  text: 'The agent stopped before this tool began, so the call had no effect. Call it again if it is still needed.',
}

/** The result, to be stored at `seq`, that tells the model what is known of a call that will never finish. */
export function missingResult(
  turn: number,
  { id, step, callSeq }: PendingCall,
  seq: number,
  { error, text } = callSeq === undefined ? NOT_STARTED : STARTED,
): { data: SessionEventMap['tool/result']; marks: SurfaceMarks } {
  const message: SessionEventMap['tool/result']['message'] = {
    id: `interrupted-tool-result-${id}-${seq}`,
    role: 'user',
    source: { kind: 'tool', callId: id },
    content: [{ type: 'tool-result', toolCallId: id, isError: true, content: [{ type: 'text', text }] }],
  }
  const marks: SurfaceMarks = { surfaceOp: 'append', ...(callSeq !== undefined && { sourceEventSeqs: [callSeq] }) }
  return { data: { turn, step, message, error }, marks }
}

/** The events that close an open turn, numbered from `firstSeq`. None if no turn is open. */
export function closersFor(at: Lifecycle, firstSeq: number, time: number): SessionEvent[] {
  if (!at.inTurn) return []
  const { turn, step } = at
  const closers: SessionEvent[] = []
  const seq = (): number => firstSeq + closers.length
  for (const call of at.pending) {
    const { data, marks } = missingResult(turn, call, seq())
    closers.push({ type: 'tool/result', seq: seq(), time, data, ...marks })
  }
  if (at.inStep) closers.push({ type: 'step/end', seq: seq(), time, data: { turn, step } })
  closers.push({ type: 'turn/end', seq: seq(), time, data: { turn, reason: { kind: 'interrupted' } } })
  return closers.map(deepFreeze)
}

/** The events that close the turn in which a log was cut off. */
export function interruptedTurnClosers(events: readonly Envelope[]): SessionEvent[] {
  const last = events.at(-1)
  return last ? closersFor(events.reduce(advance, BEFORE_FIRST_TURN), last.seq + 1, last.time) : []
}
