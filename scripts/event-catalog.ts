// Writes docs/events.md from the schemas. With --check, fails if the page is stale instead.
import { readFileSync, writeFileSync } from 'node:fs'
import type * as z from 'zod/mini'
import { isSurfaceType } from '../src/events/event.ts'
import { PAYLOADS } from '../src/events/payloads.ts'
import * as shapes from '../src/events/shapes.ts'
import { KNOWN_SESSION_EVENT_TYPES, OPEN_PAYLOAD_TYPES } from '../src/events/vocabulary.ts'

type Schema = z.core.$ZodType

const PAGE = 'docs/events.md'
const WIDTH = 100
const NAMED = new Map<Schema, string>([
  [shapes.message, 'Message'],
  [shapes.userMessage, 'UserMessage'],
  [shapes.assistantMessage, 'AssistantMessage'],
  [shapes.toolResultMessage, 'ToolResultMessage'],
  [shapes.block, 'ContentBlock'],
  [shapes.source, 'MessageSource'],
  [shapes.streamChunk, 'StreamChunk'],
  [shapes.turnEndReason, 'TurnEndReason'],
  [shapes.requestHeader, 'RequestHeader'],
  [shapes.usage, 'Usage'],
  [shapes.failure, 'Failure'],
])
const SCALARS = new Map<Schema, string>([
  [shapes.name, 'name'],
  [shapes.uint, 'uint'],
  [shapes.ordinal, 'ordinal'],
  [shapes.json, 'json'],
])

const definitionOf = (schema: Schema): z.core.$ZodTypes['_zod']['def'] => (schema as z.core.$ZodTypes)._zod.def
const indented = (text: string): string => `  ${text.replaceAll('\n', '\n  ')}`
const literals = (values: readonly unknown[]): string => values.map((value) => JSON.stringify(value)).join(' | ')
const refer = (schema: Schema): string => SCALARS.get(schema) ?? NAMED.get(schema) ?? spell(schema)

function spellObject(shape: z.core.$ZodShape): string {
  const fields = Object.entries(shape).map(([key, field]) => {
    const definition = definitionOf(field)
    return definition.type === 'optional' ? `${key}?: ${refer(definition.innerType)}` : `${key}: ${refer(field)}`
  })
  const line = fields.length > 0 ? `{ ${fields.join(', ')} }` : '{}'
  return line.length <= WIDTH && !line.includes('\n') ? line : `{\n${fields.map(indented).join('\n')}\n}`
}

function spellUnion({ options }: z.core.$ZodUnionDef): string {
  const known = definitionOf(options[0]!)
  const variants = known.type === 'union' ? [...known.options.map(refer), '…'] : options.map(refer)
  return `\n${variants.map((variant) => indented(`| ${variant}`)).join('\n')}`
}

function spell(schema: Schema): string {
  const definition = definitionOf(schema)
  switch (definition.type) {
    case 'object':
      return spellObject(definition.shape)
    case 'union':
      return spellUnion(definition)
    case 'array':
      return `${refer(definition.element)}[]`
    case 'lazy':
      return refer(definition.getter())
    case 'nullable':
      return `${refer(definition.innerType)} | null`
    case 'literal':
      return literals(definition.values)
    case 'enum':
      return literals(Object.values(definition.entries))
    default:
      return definition.type
  }
}

const code = (text: string): string => `\`\`\`\n${text.replaceAll(' \n', '\n')}\n\`\`\``

const page = `# Events

<!-- Generated from src/events by "npm run docs:events". -->

turnlog knows ${KNOWN_SESSION_EVENT_TYPES.size} event types. \`append\` checks a payload against its entry here; keys that are not listed are stored as
given. Loading checks less, so a stored payload may be odd: see [Sessions](sessions.md#what-is-checked).

| Notation | Meaning |
|---|---|
| \`name\` | a string that is not empty |
| \`uint\`, \`ordinal\` | a whole number from 0, and from 1 |
| \`json\` | any JSON value |
| \`…\` | any object with another \`type\` or \`kind\` |

## Types with a defined payload

${Object.entries(PAYLOADS)
  .map(([type, { about, schema }]) => {
    const seen = isSurfaceType(type) ? ' The model sees it, so it needs a `surfaceOp`.' : ''
    const payload = type === 'user/message' ? 'UserMessage' : spell(schema)
    return `### \`${type}\`\n\n${about}${seen}\n\n${code(payload)}`
  })
  .join('\n\n')}

## Types that take any object

The model sees none of these.

${OPEN_PAYLOAD_TYPES.map((type) => `- \`${type}\``).join('\n')}

## Shared shapes

${[...NAMED].map(([schema, name]) => code(`${name} = ${spell(schema)}`)).join('\n\n')}
`

if (!process.argv.includes('--check')) writeFileSync(PAGE, page)
else if (readFileSync(PAGE, 'utf8') !== page) {
  console.error(`${PAGE} is stale; run "npm run docs:events"`)
  process.exitCode = 1
}
