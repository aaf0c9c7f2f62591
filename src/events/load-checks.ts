// What every stored event must satisfy. These are dsh's load rules and no more, so that every log it opens opens here.
import { quote, refuse } from './errors.ts'
import { type Envelope, isSurfaceType } from './event.ts'
import { type Fields, fieldsOf, hasExactly, isInt, isName, isObject, isUint } from './json.ts'
import { isRowType } from './packed-rows.ts'
import { isRetiredType, KNOWN_SESSION_EVENT_TYPES } from './vocabulary.ts'

const REQUIRED_KEYS = ['type', 'seq', 'time', 'data']
const OPTIONAL_KEYS = ['sourceEventSeqs', 'surfaceOp', 'ignorable']

export function checkEnvelope(event: unknown): asserts event is Envelope {
  if (!hasExactly(event, REQUIRED_KEYS, OPTIONAL_KEYS)) {
    refuse(`an event has the keys ${REQUIRED_KEYS.join(', ')}, and may have only ${OPTIONAL_KEYS.join(', ')} besides`)
  }
  if (typeof event.type !== 'string') refuse('type must be a string')
  if (isRowType(event.type)) refuse(`${event.type} names a packed row, not an event`)
  if (!isUint(event.seq) || !isInt(event.time)) refuse('seq and time must be integers, and seq not negative')
  if (event.ignorable !== undefined && event.ignorable !== true) refuse('ignorable must be true or absent')
}

/** Whether the event cannot be passed over, and is not one of the 48 types that every reader knows. */
export const needsItsPlugin = (event: Envelope): boolean =>
  event.ignorable !== true && !KNOWN_SESSION_EVENT_TYPES.has(event.type)

function checkMessage(message: unknown, role: string): Fields {
  if (!isObject(message)) refuse('the message is missing')
  if (!isName(message.id)) refuse('the message has no id')
  if (message.role !== role) refuse(`the message's role must be "${role}"`)
  if (!Array.isArray(message.content)) refuse(`the message's content must be an array`)
  const source = fieldsOf(message.source)
  if (!isName(source.kind)) refuse('the message has no source.kind')
  return source
}

function checkAssistantMessage({ message }: Fields): void {
  const source = checkMessage(message, 'assistant')
  if (source.kind !== 'model' || !isName(source.provider) || !isName(source.model)) {
    refuse(`the message's source must have kind "model", a provider and a model`)
  }
}

function checkToolResult({ message }: Fields): void {
  const source = checkMessage(message, 'user')
  if (source.kind !== 'tool' || !isName(source.callId)) {
    refuse(`the message's source must have kind "tool" and a non-empty callId`)
  }
  const content = (message as Fields).content as unknown[]
  const block = fieldsOf(content[0])
  if (content.length !== 1 || block.type !== 'tool-result' || !Array.isArray(block.content)) {
    refuse('the message must hold exactly one tool-result block, whose content is an array')
  }
  if (block.toolCallId !== source.callId) refuse(`the block's toolCallId must equal the source's callId`)
}

const BARE_END_REASONS = ['completed', 'blocked', 'max-tokens', 'interrupted']

function checkTurnEnd(data: Fields): void {
  if (!hasExactly(data, ['turn', 'reason']) || !isInt(data.turn) || data.turn < 1) {
    refuse('data must be exactly { turn, reason }, with a turn of 1 or more')
  }
  const reason = fieldsOf(data.reason)
  const { kind } = reason
  if (typeof kind !== 'string') refuse('the reason has no kind')
  if (kind === 'disposed') refuse('reason "disposed" is written { kind: "aborted", reason: { kind: "disposed" } }')
  if (kind === 'error' && !('error' in reason)) refuse('a reason of kind "error" needs an error')
  if (kind === 'aborted' && !('reason' in reason)) refuse('a reason of kind "aborted" needs a reason')
  if (BARE_END_REASONS.includes(kind) && !hasExactly(reason, ['kind']))
    refuse(`a reason of kind "${kind}" has no other keys`)
}

function checkRequestHeader({ header, reason }: Fields): void {
  if (reason === 'fallback') refuse('the reason "fallback" is no longer supported')
  const { adapterDefaults } = fieldsOf(header)
  const config = fieldsOf(fieldsOf(header).config)
  if (!isName(config.provider) || !isName(config.model)) refuse('header.config needs a provider and a model')
  if (config.reasoningEffort !== undefined && !isName(config.reasoningEffort)) {
    refuse('header.config.reasoningEffort must be a non-empty string')
  }
  if (adapterDefaults === undefined) return
  const isSound =
    hasExactly(adapterDefaults, [], ['reasoningEffort', 'maxTokens']) &&
    Object.entries(adapterDefaults).every(([key, value]) => value === true && config[key] !== undefined)
  if (!isSound) refuse('header.adapterDefaults may only set reasoningEffort and maxTokens to true, if config has them')
}

function checkCitations({ type, seq, sourceEventSeqs: cited }: Envelope): void {
  if (cited === undefined) return
  if (!Array.isArray(cited)) refuse('sourceEventSeqs must be an array')
  if (cited.length === 0 && type !== 'assistant/message') refuse('sourceEventSeqs must not be empty')
  let isAscending = true
  let previous = -1
  for (const source of cited as unknown[]) {
    if (!isUint(source) || source >= seq) refuse(`sourceEventSeqs holds ${quote(source)}, which is not an earlier seq`)
    if (source <= previous) isAscending = false
    previous = source
  }
  if (!isAscending && new Set(cited).size !== cited.length) refuse('sourceEventSeqs holds a seq twice')
}

function checkSurfaceMarks(event: Envelope): void {
  const op: unknown = event.surfaceOp
  if (!isSurfaceType(event.type)) {
    // A required type of a plugin or a later release may have its own use for them.
    if (needsItsPlugin(event) || (op === undefined && event.sourceEventSeqs === undefined)) return
    refuse('only messages and tool results take surfaceOp or sourceEventSeqs')
  }
  const isReplace = hasExactly(op, ['op', 'start', 'end']) && op.op === 'replace' && isUint(op.start) && isUint(op.end)
  if (op !== 'append' && !isReplace) refuse(`surfaceOp must be 'append' or { op: 'replace', start, end }`)
  checkCitations(event)
}

/** Checks all that can be judged from the event alone. The surface checks a replacement against its nodes. */
export function checkLoadable(event: Envelope): void {
  const data = fieldsOf(event.data)
  switch (event.type) {
    case 'user/message':
      checkMessage(event.data, 'user')
      break
    case 'assistant/message':
      checkAssistantMessage(data)
      break
    case 'tool/result':
      checkToolResult(data)
      break
    case 'turn/end':
      if (isObject(event.data)) checkTurnEnd(data)
      break
    case 'request/header':
      checkRequestHeader(data)
      break
    case 'turn/start':
      if (data.trigger !== undefined) refuse('data must not have a trigger')
      break
    default:
      if (isRetiredType(event.type)) refuse('this type is no longer supported')
  }
  checkSurfaceMarks(event)
}
