import { refuse } from '../events/errors.ts'
import { fieldsOf } from '../events/json.ts'
import type { Session } from '../session/session.ts'
import { NothingToAnswerError } from './failures.ts'
import { providerMessages } from './provider-messages.ts'

const isBlank = (part: unknown): boolean => {
  const text = typeof part === 'string' ? part : fieldsOf(part).text
  return typeof text === 'string' && text.trim() === ''
}

export const isBlankPrompt = (content: unknown): boolean => [content].flat().every(isBlank)

/** A blank prompt is never sent, so the request would end with the last answer. It takes any framework's parts. */
export function checkNotBlank(content: unknown): void {
  if (isBlankPrompt(content)) refuse('the prompt is blank; give some text or a file')
}

/** Whether the history ends in something that a model could answer. */
export const canGoOn = (session: Session): boolean => providerMessages(session).at(-1)?.role === 'user'

/** For a call with no prompt, before its turn begins. */
export function checkCanGoOn(session: Session): void {
  if (!canGoOn(session)) throw new NothingToAnswerError()
}
