// The shapes that payloads share. An object may carry keys that are not listed here: they are stored as given.
import * as z from 'zod/mini'
import type { JsonValue } from './json.ts'

export const name = z.string().check(z.minLength(1))
export const uint = z.int().check(z.nonnegative())
export const ordinal = z.int().check(z.positive())
/** Payloads are copied as JSON before they are checked, so there is nothing left to check here. */
export const json = z.any() as z.ZodMiniType<JsonValue>

type Variant = z.ZodMiniObject

/** A tagged union that also lets through, unchecked, any object with a tag that it does not know. */
function openUnion<const Variants extends readonly [Variant, ...Variant[]]>(
  tag: string,
  variants: Variants,
): z.ZodMiniType<z.infer<Variants[number]>> {
  const known = new Set<unknown>(
    variants.flatMap((variant) => [...(variant.shape[tag] as z.ZodMiniLiteral).def.values]),
  )
  const other = z.object({ [tag]: name.check(z.refine((value) => !known.has(value), { abort: true })) })
  return z.union([z.discriminatedUnion(tag, variants), other]) as never
}

const textBlock = z.object({ type: z.literal(['text', 'reasoning']), text: z.string() })
const imageBlock = z.object({
  type: z.literal('image'),
  attachment: z.object({
    attachmentId: name,
    mediaType: z.enum(['image/png', 'image/jpeg', 'image/webp', 'image/gif']),
    bytes: uint,
    width: uint,
    height: uint,
    name: z.optional(z.string()),
    originalDimensions: z.optional(z.object({ width: uint, height: uint })),
  }),
})
const toolCallBlock = z.object({ type: z.literal('tool-call'), id: name, name: z.string(), arguments: z.string() })

export interface TextBlock {
  type: 'text'
  text: string
}
export interface ReasoningBlock {
  type: 'reasoning'
  text: string
}
export type ImageBlock = z.infer<typeof imageBlock>
export type ToolCallBlock = z.infer<typeof toolCallBlock>
export interface ToolResultBlock {
  type: 'tool-result'
  toolCallId: string
  content: ContentBlock[]
  isError?: boolean
}

/** Merge into this interface to add a kind of block. */
export interface ContentBlockMap {
  text: TextBlock
  reasoning: ReasoningBlock
  image: ImageBlock
  'tool-call': ToolCallBlock
  'tool-result': ToolResultBlock
}
export type ContentBlock = ContentBlockMap[keyof ContentBlockMap]

const toolResultBlock = z.object({
  type: z.literal('tool-result'),
  toolCallId: name,
  content: z.array(z.lazy((): z.ZodMiniType<ContentBlock> => block)),
  isError: z.optional(z.boolean()),
})

export const block: z.ZodMiniType<ContentBlock> = openUnion('type', [
  textBlock,
  imageBlock,
  toolCallBlock,
  toolResultBlock,
])

const userSource = z.object({ kind: z.literal('user') })
const modelSource = z.object({
  kind: z.literal('model'),
  provider: name,
  model: name,
  replayState: z.optional(json),
  agent: z.optional(z.string()),
})
const toolSource = z.object({ kind: z.literal('tool'), callId: name })
const pluginSource = z.object({
  kind: z.literal('plugin'),
  plugin: name,
  form: z.optional(z.enum(['instructions', 'catalog', 'relay', 'recall', 'snapshot', 'notice'])),
  sections: z.optional(z.array(z.object({ name: z.string(), text: z.string() }))),
  summary: z.optional(z.string()),
  compactionId: z.optional(z.string()),
  sourceCommandId: z.optional(z.string()),
})

/** Merge into this interface to add a kind of source. */
export interface MessageSourceMap {
  user: z.infer<typeof userSource>
  model: z.infer<typeof modelSource>
  tool: z.infer<typeof toolSource>
  plugin: z.infer<typeof pluginSource>
}
export type MessageSource = MessageSourceMap[keyof MessageSourceMap]

export const source: z.ZodMiniType<MessageSource> = openUnion('kind', [
  userSource,
  modelSource,
  toolSource,
  pluginSource,
])

export const message = z.object({
  id: name,
  role: z.enum(['user', 'assistant', 'system']),
  content: z.array(block),
  source,
})
export const userMessage = z.extend(message, { role: z.literal('user') })
export const assistantMessage = z.extend(message, { role: z.literal('assistant'), source: modelSource })
export const toolResultMessage = z.extend(userMessage, {
  content: z.array(toolResultBlock).check(z.length(1)),
  source: toolSource,
})

export const usage = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.optional(z.number()),
  cacheWriteTokens: z.optional(z.number()),
  reasoningTokens: z.optional(z.number()),
})

export const failure = z.object({
  message: z.string(),
  code: z.string(),
  status: z.optional(z.number()),
  providerRetryAfterMs: z.optional(z.number()),
  requestId: z.optional(z.string()),
})

const index = z.number()
export const streamChunk = openUnion('type', [
  z.object({ type: z.literal('block-start'), index, blockType: z.string() }),
  z.object({ type: z.literal(['text-delta', 'reasoning-delta']), index, text: z.string() }),
  z.object({
    type: z.literal('tool-call-delta'),
    index,
    id: z.string(),
    name: z.optional(z.string()),
    argumentsDelta: z.string(),
  }),
  z.object({ type: z.literal('block-end'), index, block }),
  z.object({ type: z.literal('usage'), usage }),
  z.object({
    type: z.literal('finish'),
    reason: openUnion('kind', [
      z.object({ kind: z.literal(['stop', 'tool-calls', 'max-tokens']) }),
      z.object({ kind: z.literal(['aborted', 'error']), failure }),
    ]),
    replayState: z.optional(json),
  }),
])

const cancelCause = openUnion('kind', [
  z.object({ kind: z.literal(['user', 'parent', 'disposed', 'legacy']) }),
  z.object({ kind: z.literal('hook'), reason: z.string() }),
])

export const turnEndReason = openUnion('kind', [
  z.object({ kind: z.literal(['completed', 'blocked', 'max-tokens', 'interrupted']) }),
  z.object({ kind: z.literal('error'), error: failure }),
  z.object({ kind: z.literal('aborted'), reason: cancelCause }),
])

export const requestHeader = z.object({
  config: z.object({
    provider: name,
    model: name,
    reasoningEffort: z.optional(name),
    temperature: z.optional(z.number()),
    maxTokens: z.optional(z.number()),
    stop: z.optional(z.array(z.string())),
  }),
  adapterDefaults: z.optional(
    z.object({ reasoningEffort: z.optional(z.literal(true)), maxTokens: z.optional(z.literal(true)) }),
  ),
  system: z.optional(z.string()),
  tools: z.optional(z.array(z.object({ name: z.string(), description: z.string(), parameters: json }))),
})

export type Message = z.infer<typeof message>
export type UserMessage = z.infer<typeof userMessage>
export type AssistantMessage = z.infer<typeof assistantMessage>
export type Usage = z.infer<typeof usage>
export type Failure = z.infer<typeof failure>
export type StreamChunk = z.infer<typeof streamChunk>
export type CancelCause = z.infer<typeof cancelCause>
export type TurnEndReason = z.infer<typeof turnEndReason>
export type RequestHeader = z.infer<typeof requestHeader>
