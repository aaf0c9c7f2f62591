// The shapes that payloads share. An object may carry keys that are not listed here: they are stored as given.
import * as z from 'zod'
import type { JsonValue } from './json.ts'

export const name = z.string().min(1)
export const uint = z.int().nonnegative()
export const ordinal = z.int().positive()
/** Payloads are copied as JSON before they are checked, so there is nothing left to check here. */
export const json = z.any() as z.ZodType<JsonValue>

type Variant = z.ZodObject<z.ZodRawShape>

/** A tagged union that also lets through, unchecked, any object with a tag that it does not know. */
function openUnion<const Variants extends readonly [Variant, ...Variant[]]>(
  tag: string,
  variants: Variants,
): z.ZodType<z.infer<Variants[number]>> {
  const known = new Set(variants.flatMap((variant) => [...(variant.shape[tag] as z.ZodLiteral).values]))
  const other = z.object({ [tag]: name.refine((value) => !known.has(value), { abort: true }) })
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
    name: z.string().optional(),
    originalDimensions: z.object({ width: uint, height: uint }).optional(),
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
  content: z.array(z.lazy((): z.ZodType<ContentBlock> => block)),
  isError: z.boolean().optional(),
})

export const block: z.ZodType<ContentBlock> = openUnion('type', [textBlock, imageBlock, toolCallBlock, toolResultBlock])

const userSource = z.object({ kind: z.literal('user') })
const modelSource = z.object({ kind: z.literal('model'), provider: name, model: name, replayState: json.optional() })
const toolSource = z.object({ kind: z.literal('tool'), callId: name })
const pluginSource = z.object({
  kind: z.literal('plugin'),
  plugin: name,
  form: z.enum(['instructions', 'catalog', 'relay', 'recall', 'snapshot', 'notice']).optional(),
  sections: z.array(z.object({ name: z.string(), text: z.string() })).optional(),
  summary: z.string().optional(),
  compactionId: z.string().optional(),
  sourceCommandId: z.string().optional(),
})

/** Merge into this interface to add a kind of source. */
export interface MessageSourceMap {
  user: z.infer<typeof userSource>
  model: z.infer<typeof modelSource>
  tool: z.infer<typeof toolSource>
  plugin: z.infer<typeof pluginSource>
}
export type MessageSource = MessageSourceMap[keyof MessageSourceMap]

export const source: z.ZodType<MessageSource> = openUnion('kind', [userSource, modelSource, toolSource, pluginSource])

export const message = z.object({
  id: name,
  role: z.enum(['user', 'assistant', 'system']),
  content: z.array(block),
  source,
})
export const userMessage = message.extend({ role: z.literal('user') })
export const assistantMessage = message.extend({ role: z.literal('assistant'), source: modelSource })
export const toolResultMessage = userMessage.extend({ content: z.array(toolResultBlock).length(1), source: toolSource })

export const usage = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cacheReadTokens: z.number().optional(),
  cacheWriteTokens: z.number().optional(),
  reasoningTokens: z.number().optional(),
})

export const failure = z.object({
  message: z.string(),
  code: z.string(),
  status: z.number().optional(),
  providerRetryAfterMs: z.number().optional(),
  requestId: z.string().optional(),
})

const index = z.number()
export const streamChunk = openUnion('type', [
  z.object({ type: z.literal('block-start'), index, blockType: z.string() }),
  z.object({ type: z.literal(['text-delta', 'reasoning-delta']), index, text: z.string() }),
  z.object({
    type: z.literal('tool-call-delta'),
    index,
    id: z.string(),
    name: z.string().optional(),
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
    replayState: json.optional(),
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
    reasoningEffort: name.optional(),
    temperature: z.number().optional(),
    maxTokens: z.number().optional(),
    stop: z.array(z.string()).optional(),
  }),
  adapterDefaults: z
    .object({ reasoningEffort: z.literal(true).optional(), maxTokens: z.literal(true).optional() })
    .optional(),
  system: z.string().optional(),
  tools: z.array(z.object({ name: z.string(), description: z.string(), parameters: json })).optional(),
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
