import type { Envelope } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import type { RequestHeader } from '../events/shapes.ts'

/** The header without its empty parts, so that two ways of saying the same thing compare equal. */
export function canonicalHeader({ config, adapterDefaults, system, tools }: RequestHeader): RequestHeader {
  return {
    config,
    ...((adapterDefaults?.reasoningEffort || adapterDefaults?.maxTokens) && { adapterDefaults }),
    ...(!!system?.length && { system }),
    ...(!!tools?.length && { tools }),
  }
}

function comparable({ config, adapterDefaults, system, tools }: RequestHeader): string {
  const { provider, model, reasoningEffort, temperature, maxTokens, stop } = config
  const markers = [adapterDefaults?.reasoningEffort, adapterDefaults?.maxTokens]
  return JSON.stringify([provider, model, reasoningEffort, temperature, maxTokens, stop, markers, system, tools ?? []])
}

/** Tools are compared as JSON text, because their key order changes the request and so the provider's cache. */
export const headerEquals = (a: RequestHeader, b: RequestHeader): boolean => comparable(a) === comparable(b)

export const headerIn = (event: Envelope): RequestHeader =>
  canonicalHeader(fieldsOf(event.data).header as RequestHeader)

/** The request header in force after the events, starting from `from`. */
export function foldRequestHeader(events: readonly Envelope[], from?: RequestHeader): RequestHeader | undefined {
  const last = events.findLast(({ type }) => type === 'request/header')
  return last ? headerIn(last) : from
}
