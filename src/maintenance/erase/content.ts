// Tells what people and models wrote from the names and ids that hold a log together.
import { type Fields, isObject, jsonIn } from '../../events/json.ts'
import { KNOWN_SESSION_EVENT_TYPES } from '../../events/vocabulary.ts'
import { ERASED, ERASED_ARGUMENTS } from './secret.ts'

export interface ContentRule {
  text(text: string): string
  /** For a number in JSON of the application's own. */
  number?(value: number): unknown
  /** Takes the place of the other rules for the whole of such JSON. */
  ownJson?(value: unknown, key: string): unknown
  /** Is told of each name or id, which stays as it is. */
  identifier?(text: string): void
}

const IDENTIFIER =
  /^(id|.*(Id|Ids|_id|Type|Provider)|type|role|kind|state|form|mode|status|code|provider|model|plugin|agent|toolName|route|hides|format|finishReason|signature|policyKey)$/
/** These keys hold JSON of the application's own, in which any key, text or number may be a secret. */
const OWN_JSON =
  /^(input|rawInput|inputSchemaInput|output|result|value|data|meta|.*[mM]etadata|providerOptions|providerData|replayState|settings|parameters|set|approvalDescriptor|descriptor)$/
/** Even such JSON may be a file's reference, or a part that an SDK tells by its type. */
const REFERENCE = /^(\$blob|\$base64|\$stored|attachmentId|prefix|type|url|originalUrl)$/

/** Gives the same array if no item changed. */
export function mapItems<Item>(items: readonly Item[], map: (item: Item, index: number) => Item): readonly Item[] {
  let changed: Item[] | undefined
  for (const [index, item] of items.entries()) {
    const mapped = map(item, index)
    if (mapped !== item) (changed ??= [...items])[index] = mapped
  }
  return changed ?? items
}

type Entry = [key: string, value: unknown]

/** Gives the same object if no entry changed. */
export function mapEntries(fields: Fields, map: (key: string, value: unknown) => Entry): Fields {
  const entries = Object.entries(fields)
  const mapped = mapItems(entries, (entry) => {
    const changed = map(...entry)
    return changed[0] === entry[0] && changed[1] === entry[1] ? entry : changed
  })
  return mapped === entries ? fields : Object.fromEntries(mapped)
}

function isReference(key: string, value: unknown): value is string {
  if (typeof value !== 'string' || !REFERENCE.test(key)) return false
  if (key === 'type') return /^(text|json|content|url|data|reference|execution-denied|error-(text|json))$/.test(value)
  return key === 'prefix' ? value.endsWith(';base64,') : /^[0-9a-f]{64}$/.test(value)
}

function mapOwnJson(value: unknown, rule: ContentRule): unknown {
  if (typeof value === 'string') return rule.text(value)
  if (typeof value === 'number') return rule.number?.(value) ?? value
  if (Array.isArray(value)) return mapItems(value, (item) => mapOwnJson(item, rule))
  if (!isObject(value)) return value
  return mapEntries(value, (key, field) => [
    REFERENCE.test(key) ? key : rule.text(key),
    key === '$stored' || isReference(key, field) ? field : mapOwnJson(field, rule),
  ])
}

/** For a value in one of the format's shapes, or an SDK's. It gives the same value if nothing changed. */
export function mapContent(value: unknown, rule: ContentRule, key = '', parentKey = ''): unknown {
  if (OWN_JSON.test(key)) return rule.ownJson ? rule.ownJson(value, key) : mapOwnJson(value, rule)
  if (Array.isArray(value)) return mapItems(value, (item) => mapContent(item, rule, key, parentKey))
  if (isObject(value)) return mapEntries(value, (inner, field) => [inner, mapContent(field, rule, inner, key)])
  if (typeof value !== 'string' || isReference(key, value)) return value
  if (!IDENTIFIER.test(key) && (key !== 'name' || parentKey === 'attachment')) return rule.text(value)
  rule.identifier?.(value)
  return value
}

/** Leaves only the names and ids of a value, and markers where a page or a provider expects something. */
export const emptied = (value: unknown): unknown =>
  mapContent(value, {
    text: (text) => text && ERASED,
    ownJson: (_, key) => (key === 'input' ? jsonIn(ERASED_ARGUMENTS) : key === 'output' ? ERASED : undefined),
  })

/** Nothing is known of a plugin's payload, so all of it counts as content. */
export const mapPayload = (type: string, data: unknown, rule: ContentRule): unknown =>
  KNOWN_SESSION_EVENT_TYPES.has(type) || type.startsWith('turnlog/') ? mapContent(data, rule) : mapOwnJson(data, rule)
