import { refuse } from '../events/errors.ts'
import { fieldsOf } from '../events/json.ts'
import type { Session } from '../session/session.ts'
import { NothingToAnswerError } from './failures.ts'
import { providerMessages } from './provider-messages.ts'

const isBlank = (part: unknown): boolean => {
  const text = typeof part === 'string' ? part : fieldsOf(part).text
  return typeof text === 'string' && text.trim() === ''
}

/** A blank prompt is never sent, so the request would end with the last answer. It takes any framework's parts. */
export function checkNotBlank(content: unknown): void {
  if ([content].flat().every(isBlank)) refuse('the prompt is blank; give some text or a file')
}

/** For a call with no prompt, before its turn begins. */
export function checkCanGoOn(session: Session): void {
  if (providerMessages(session).at(-1)?.role !== 'user') throw new NothingToAnswerError()
}
