import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Converted } from './from-blocks.ts'

/** Anthropic honours the first four marks of a request. Two are left for the instructions and the tools. */
const MARKS_IN_HISTORY = 2

/** Each turn's prompt may be marked for the cache, and the newest marks are the ones that save the most. */
export function withNewestCacheMarks(messages: readonly Converted[]): Converted[] {
  let seen = 0
  function limited<Holder extends Fields>(holder: Holder): Holder {
    const options = fieldsOf(holder.providerOptions)
    const { cacheControl, cache_control: inSnakeCase, ...anthropic } = fieldsOf(options.anthropic)
    if ((cacheControl ?? inSnakeCase) === undefined || ++seen <= MARKS_IN_HISTORY) return holder
    return { ...holder, providerOptions: { ...options, anthropic } }
  }
  const fromTheEnd = messages
    .toReversed()
    .map((message) => ({ ...limited(message), content: message.content.toReversed().map(limited).toReversed() }))
  return fromTheEnd.toReversed()
}
