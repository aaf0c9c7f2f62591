import { textOf } from '../../events/content.ts'
import { fieldsOf, itemsOf } from '../../events/json.ts'
import { firstSeqOf } from '../../events/packed-rows.ts'
import { normaliseTitle } from '../../projections/normalise-title.ts'
import { MOST_FALLBACK_BYTES } from '../../projections/title-unit.ts'
import { type ContentRule, mapPayload } from './content.ts'
import { mapPayloads, type Records } from './records.ts'
import { ERASED, type Secret } from './secret.ts'
import { mapStreams } from './streams.ts'

export const ruleFor = (secret: Secret, onIdentifier?: () => void): ContentRule => ({
  text: (text) => secret.erasedFrom(text),
  number: (value) => (secret.isNumber(value) ? ERASED : value),
  identifier: (text) => void (onIdentifier && secret.isIn(text) && onIdentifier()),
})

/** A fallback title is the start of a prompt, so it may end in the middle of the secret. */
function withTitlesCut(before: Records, after: Records): Records {
  return mapPayloads(after, ({ type, data }) => {
    const { title, source, messageSeqs } = fieldsOf(data)
    if (type !== 'session/title' || fieldsOf(source).kind !== 'fallback' || typeof title !== 'string') return data
    const place = after.findIndex((record) => firstSeqOf(record) === itemsOf(messageSeqs)[0])
    if (place < 0 || after[place] === before[place]) return data
    const prompt = normaliseTitle(textOf(after[place]!.data), MOST_FALLBACK_BYTES)
    let shared = 0
    while (shared < title.length && title[shared] === prompt[shared]) shared++
    return shared === title.length ? data : { ...fieldsOf(data), title: title.slice(0, shared) + ERASED }
  })
}

/** A log's records with a marker in the place of the secret. `onIdentifier` is told if a name or an id has it too. */
export function withoutText(records: Records, secret: Secret, onIdentifier?: () => void): Records {
  const rule = ruleFor(secret, onIdentifier)
  const streamed = mapStreams(records, ({ pieces }) => secret.erasedAcross(pieces))
  const erased = mapPayloads(streamed, ({ type, data }) => mapPayload(type, data, rule))
  return erased === records ? records : withTitlesCut(records, erased)
}
