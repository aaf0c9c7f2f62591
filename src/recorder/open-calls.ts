// The calls of an earlier turn that have no result: they wait for a person, or a prompt has passed over them.
import type { Call } from '../conversation/calls.ts'
import { fieldsOf } from '../events/json.ts'
import { callsOfLastAnswer, lastAnswerIn } from '../session/call-pairs.ts'
import { missingResult, TOOL_NOT_STARTED } from '../session/closers.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { readEntry } from '../store/conversations.ts'
import { retractOne } from './replacements.ts'
import type { ToolRequest } from './tool-call.ts'

export const PASSED_OVER = {
  name: 'ToolPassedOverError',
  code: TOOL_NOT_STARTED,
  text: 'This call was not run. It needed approval, and the conversation went on without that.',
}

export const isPassedOver = ({ data }: SurfaceNode): boolean => fieldsOf(fieldsOf(data).error).name === PASSED_OVER.name

/** What the log knows of the calls of the last answer among these nodes. It reads back only as far as that answer. */
export async function lastCallsOf(session: Session, nodes = session.surfaceNodes): Promise<readonly Call[]> {
  const answer = nodes[lastAnswerIn(nodes)]
  if (!answer) return []
  return (await readEntry(session, answer.seq))?.calls ?? []
}

export const hasOpenCalls = (nodes: readonly SurfaceNode[]): boolean =>
  callsOfLastAnswer(nodes).some(({ answeredAt }) => answeredAt === undefined)

export const requestOf = ({ id, name, arguments: text }: Call): ToolRequest => ({
  id: String(id),
  name,
  arguments: text,
})

/** The calls that are known not to have run, because they needed an approval that never led to a run. */
export async function callsNeverRun(session: Session): Promise<Call[]> {
  const neededApproval = ({ waitsFor, verdict }: Call): boolean => waitsFor === 'approval' || verdict !== undefined
  return (await lastCallsOf(session)).filter(
    (call) => neededApproval(call) && !call.isHosted && !call.hasStarted && call.results.length === 0,
  )
}

export function passOver(session: Session, at: { turn: number; step: number }, { id }: Call): void {
  const { text, ...error } = PASSED_OVER
  const { data, marks } = missingResult(at.turn, { id: String(id), step: at.step }, session.seq, { error, text })
  session.append('tool/result', data, marks)
}

/** A loop of the application's own may still run a call that was passed over, and the model must then see only its result. */
export function withdrawPassedOver(session: Session, { id }: ToolRequest): void {
  if (session.lifecycle.pending.some((call) => call.id === id)) return
  const last = session.surfaceNodes.findLast((node) => fieldsOf(messageIn(node).source).callId === id)
  if (last && isPassedOver(last)) retractOne(session, last, 'recovery')
}
