// A stop, a failure or a crash can leave the user and the model with different amounts of the last answer. Before the
// next prompt, the model is given what the user saw, whichever kind of call brings that prompt.
import { textOf } from '../events/content.ts'
import { fieldsOf } from '../events/json.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { deriveEventMessage, messageIn } from '../session/surface.ts'
import { readEntry } from '../store/conversations.ts'
import { readLastAnswer } from '../store/page-answers.ts'
import { retractOne } from './replacements.ts'

/** Only an agent with a name has guardrails, so the turns of other frameworks read nothing here. */
async function retractUnchecked(session: Session): Promise<void> {
  const answer = session.surfaceNodes[lastAnswerIn(session.surfaceNodes)]
  if (!answer || fieldsOf(messageIn(answer).source).agent === undefined) return
  if ((await readEntry(session, answer.seq))?.isUnchecked) retractOne(session, answer, 'guardrail')
}

/** Takes back an answer that never passed its guardrails. Resolves to any text that a page has and the model lacks. */
export async function settleLastAnswer(session: Session): Promise<string> {
  await retractUnchecked(session)
  const last = session.surfaceNodes.findLast(deriveEventMessage)
  if (!last || last.type === 'assistant/message') return ''
  return textOf({ content: (await readLastAnswer(session, {}))?.unloggedStep })
}
