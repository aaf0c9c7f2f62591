import { isNewMessage, restoredFrom } from '../../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import { APPROVALS } from '../../events/vocabulary.ts'
import type { ToolRequest } from '../../recorder/tool-call.ts'
import { callsOfLastAnswer, lastAnswerIn } from '../../session/call-pairs.ts'
import { eventsWithoutChunks } from '../../session/history.ts'
import type { Session } from '../../session/session.ts'

export interface Waiting {
  /** The last answer's calls that have neither been begun nor answered. */
  readonly calls: ToolRequest[]
  /** The requests for approval that are still open, each after its call. */
  readonly parts: Fields[]
}

/** Reads only the events after the last answer. The calls in `toRepeat` count as waiting although they have begun. */
export async function waitingIn(session: Session, toRepeat: readonly ToolRequest[] = []): Promise<Waiting> {
  const nodes = session.surfaceNodes
  const last = lastAnswerIn(nodes)
  if (last < 0) return { calls: [], parts: [] }
  const seq = restoredFrom(nodes[last]!) ?? nodes[last]!.seq
  await session.loadHistory(seq)
  let parts: Fields[] = []
  let isOwnAnswer = true
  const settled = new Set<unknown>()
  for (const event of eventsWithoutChunks(session, seq + 1, session.seq)) {
    const [type, data] = [event.type, fieldsOf(event.data)]
    // A later answer has been taken back, and so have its requests. A call that ran meanwhile has still run.
    if (type === 'assistant/message' && isNewMessage(event)) isOwnAnswer = false
    if (type === APPROVALS && isOwnAnswer) parts = itemsOf(data.parts).map(fieldsOf)
    if (type === 'tool/call') settled.add(data.callId)
    if (type !== 'user/message') continue
    for (const block of itemsOf(data.content)) {
      const { approvalId } = fieldsOf(fieldsOf(block).part)
      if (approvalId) settled.add(parts.find((part) => part.approvalId === approvalId)?.toolCallId)
    }
  }
  for (const { id } of toRepeat) settled.delete(id)
  const calls = callsOfLastAnswer(nodes)
    .filter(({ block, answeredAt }) => answeredAt === undefined && !settled.has(block.id))
    .map(({ block }) => block as unknown as ToolRequest)
  return { calls, parts: parts.filter(({ toolCallId }) => !settled.has(toolCallId)) }
}
