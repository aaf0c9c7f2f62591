import type { Rating } from '../conversation/ratings.ts'
import type { Edit } from '../edits/edit.ts'
import { quote, refuse } from '../events/errors.ts'
import { isObject } from '../events/json.ts'
import { checkOptions } from '../events/options.ts'
import { RATING_EVENT } from '../events/vocabulary.ts'

const LONGEST_COMMENT = 10_000

export function checkedRating(given: unknown): Rating | null {
  if (given === null) return null
  const rating = typeof given === 'string' ? { value: given } : given
  if (!isObject(rating)) refuse(`a rating must be 'up', 'down', { value, comment } or null, not ${quote(given)}`)
  checkOptions('a rating', rating, ['value', 'comment'])
  const { value, comment = '' } = rating
  if (value !== undefined && value !== 'up' && value !== 'down')
    refuse(`a rating is 'up' or 'down', not ${quote(value)}`)
  if (typeof comment !== 'string' || comment.length > LONGEST_COMMENT)
    refuse(`a rating's comment must be text of at most ${LONGEST_COMMENT} characters`)
  if (!value && !comment.trim()) refuse('a rating needs a value or a comment; give null to remove one')
  return { value, comment: comment.trim() || undefined }
}

/** The specification's `feedback/record` has only a text, so an event before it names the message. */
export function ratingEdit(target: { messageId: string; seq: number | undefined }, rating: Rating | null): Edit {
  if (rating === null) return { events: [{ type: RATING_EVENT, data: target }] }
  const { value, comment } = rating
  const text = [value, comment].filter(Boolean).join(': ')
  return {
    events: [
      { type: RATING_EVENT, data: { ...target, value, comment } },
      { type: 'feedback/record', data: { text } },
    ],
  }
}
