import { fieldsOf } from '../events/json.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { messageIn } from '../session/surface.ts'
import { liveTails, readConversation } from '../store/conversations.ts'
import { retractOne } from './replacements.ts'

/**
 * Takes from the model an answer that the user was never shown, because a stop, a failure or a crash kept its guardrails
 * from their verdict. Only an agent with a name has guardrails, so the turns of other frameworks read nothing here.
 */
export async function retractUnchecked(session: Session): Promise<void> {
  const answer = session.surfaceNodes[lastAnswerIn(session.surfaceNodes)]
  if (!answer || fieldsOf(messageIn(answer).source).agent === undefined) return
  const { conversation } = await readConversation(liveTails(session), { until: (read) => !!read.entryAt(answer.seq) })
  if (conversation.entryAt(answer.seq)?.isUnchecked) retractOne(session, answer, 'guardrail')
}
