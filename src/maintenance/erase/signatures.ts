// A provider's signed or encrypted reasoning may repeat anything that the model had read, where no search can find it.
import { blocksOf } from '../../events/content.ts'
import { isSurfaceType } from '../../events/event.ts'
import { type Fields, fieldsOf, isObject, itemsOf } from '../../events/json.ts'
import { firstSeqOf } from '../../events/packed-rows.ts'
import { UI_EVENT } from '../../events/vocabulary.ts'
import { REQUEST_EVENT } from '../../recorder/request.ts'
import { mapEntries, mapItems } from './content.ts'
import { stepOf } from './message-content.ts'
import { mapPayloads, type Records } from './records.ts'

/** The keys under which the adapters keep what only a provider can read, or what refers to its own copy. */
const PROVIDER_KEYS = new Set(['replayState', 'providerOptions', 'providerMetadata', 'providerData', 'signature'])

function withoutProviderData(value: unknown): unknown {
  if (Array.isArray(value)) return mapItems(value, withoutProviderData)
  if (!isObject(value)) return value
  const entries = Object.entries(value)
  const kept = entries.filter(([key]) => !PROVIDER_KEYS.has(key))
  const own = kept.length < entries.length ? Object.fromEntries(kept) : value
  return mapEntries(own, (key, field) => [
    key,
    key === 'input' || key === 'result' ? field : withoutProviderData(field),
  ])
}

const isReasoning = ({ type }: Fields): boolean => String(type).includes('reasoning')

function isSigned(message: unknown): boolean {
  const hasState = fieldsOf(fieldsOf(message).source).replayState !== undefined
  return hasState || blocksOf(message).some((block) => isReasoning(block) && withoutProviderData(block) !== block)
}

function unsigned(message: unknown): unknown {
  const plain = fieldsOf(withoutProviderData(message))
  return { ...plain, source: { ...fieldsOf(plain.source), unsigned: true } }
}

const withoutReasoningData = (parts: unknown): readonly unknown[] =>
  mapItems(itemsOf(parts), (part) => (isReasoning(fieldsOf(part)) ? withoutProviderData(part) : part))

const wasSent = (type: string): boolean => isSurfaceType(type) || type === 'request/header' || type === REQUEST_EVENT

/**
 * Takes the provider's own data from each answer that changed, and from each later one that has signed reasoning. They are
 * then sent as text and calls alone, like another provider's.
 */
export function withoutSignatures(before: Records, after: Records): Records {
  const first = after.find((record, index) => record !== before[index] && wasSent(record.type))
  if (!first) return after
  const earlier = after.slice(0, after.indexOf(first))
  // The page's copy of an answer is stored while it streams, and so before the answer itself.
  const start = first.type === 'assistant/message' ? earlier.findLast(({ type }) => type === 'step/start') : undefined
  const stepStart = firstSeqOf(start ?? first)
  const steps = new Set<string>()
  const answers = mapPayloads(after, (event, index) => {
    const data = fieldsOf(event.data)
    if (event.type !== 'assistant/message' || event.seq < firstSeqOf(first)) return event.data
    if (event === before[index] && !isSigned(data.message)) return event.data
    steps.add(stepOf(data))
    return { ...data, message: unsigned(data.message) }
  })
  return mapPayloads(answers, (event) => {
    const data = fieldsOf(event.data)
    if (event.type === 'assistant/chunk') return steps.has(stepOf(data)) ? withoutProviderData(data) : event.data
    if (event.type !== UI_EVENT || event.seq < stepStart) return event.data
    return mapEntries(data, (key, field) => [key, Array.isArray(field) ? withoutReasoningData(field) : field])
  })
}
