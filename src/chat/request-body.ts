// Reads what `DefaultChatTransport` posts. The log is the truth, so nothing is stored but from the last two messages.
import * as z from 'zod/mini'
import type { UiMessage } from '../conversation/page/protocol.ts'
import { messageOf, quote } from '../events/errors.ts'
import { type Fields, fieldsOf, itemsOf } from '../events/json.ts'
import { snapshotPayload } from '../events/snapshot.ts'
import { faultIn } from '../events/vocabulary.ts'
import { badRequest, tooLarge } from './request-error.ts'

export interface ChatRequest {
  /** Absent if the transport leaves it out. */
  readonly trigger?: 'submit-message' | 'regenerate-message'
  readonly messageId?: string
  /** Sent by a page that says what it has seen: the ids of its last messages before this request, with all that it takes back. */
  readonly seenIds?: readonly string[]
  /** Whether the page shows an answer that it got from a server. A greeting of the page's own is not one. */
  readonly hasHistory?: boolean
  /** The last message, if it is the user's. */
  readonly prompt?: UiMessage
  /** The last message, or the one before the prompt, if it is the assistant's. Only its tool parts' replies are believed. */
  readonly answer?: { readonly id: string; readonly parts: readonly Fields[] }
}

export const LONGEST_ID = 256

const id = z.string().check(z.minLength(1), z.maxLength(LONGEST_ID))
const providerMetadata = z.optional(z.record(z.string(), z.record(z.string(), z.unknown())))
const PART_SCHEMAS: Readonly<Record<string, z.ZodMiniType>> = {
  text: z.object({ text: z.string(), providerMetadata }),
  file: z.object({
    mediaType: z.string().check(z.minLength(1)),
    url: z.string().check(z.refine((url) => URL.canParse(url), 'must be a URL')),
    filename: z.optional(z.string()),
    providerReference: z.optional(z.record(z.string(), z.string())),
    providerMetadata,
  }),
}
const messageSchema = z.object({
  id,
  role: z.enum(['user', 'assistant']),
  parts: z.array(z.object({ type: z.string() })),
})
const bodySchema = z.object({
  id: z.optional(z.string()),
  trigger: z.optional(z.enum(['submit-message', 'regenerate-message'])),
  messageId: z.nullish(id),
  seenIds: z.nullish(z.array(id)),
  messages: z.optional(z.custom<unknown[]>(Array.isArray, 'must be an array')),
})

function check(schema: z.ZodMiniType, value: unknown, name: string): void {
  const fault = faultIn(schema, value, name)
  if (fault) badRequest(fault)
}

function checkedPrompt(message: Fields): UiMessage {
  for (const [index, part] of itemsOf(message.parts).entries()) {
    const type = String(fieldsOf(part).type)
    const name = `message.parts[${index}]`
    if (Object.hasOwn(PART_SCHEMAS, type)) check(PART_SCHEMAS[type]!, part, name)
    else if (!type.startsWith('data-'))
      badRequest(`${name}: a prompt has text, file and data parts, not ${quote(type)}`)
  }
  return { id: message.id, role: 'user', parts: message.parts, metadata: message.metadata } as UiMessage
}

/** A copy that the log is sure to take, even a few levels deeper. */
function storable(messages: unknown[], limit: number): Fields[] {
  let copy: unknown
  try {
    copy = snapshotPayload({ body: { messages } })
  } catch (error) {
    badRequest(messageOf(error))
  }
  if (Buffer.byteLength(JSON.stringify(copy)) > limit) throw tooLarge(limit)
  return itemsOf(fieldsOf(fieldsOf(copy).body).messages).map(fieldsOf)
}

/** Only a stream gives a message steps, and a greeting follows no prompt. */
function isServedAnswer(message: unknown, index: number, messages: readonly unknown[]): boolean {
  const { role, parts } = fieldsOf(message)
  const hasSteps = itemsOf(parts).some((part) => fieldsOf(part).type === 'step-start')
  return role === 'assistant' && (hasSteps || fieldsOf(messages[index - 1]).role === 'user')
}

export function parseChatRequest(body: unknown, chatId: string, limit: number): ChatRequest {
  check(bodySchema, body, 'body')
  const {
    id: postedId = chatId,
    trigger,
    messageId,
    seenIds,
    message,
    messages = [],
  } = body as z.infer<typeof bodySchema> & Fields
  if (postedId !== chatId) badRequest(`the body is for the chat ${quote(postedId)}, and not for this one`)
  const about = { trigger, messageId: messageId ?? undefined, seenIds: seenIds ?? undefined }
  const posted = message === undefined ? messages.slice(-2) : [message]
  if (posted.length === 0) return trigger === 'regenerate-message' ? about : badRequest('the body has no message')
  const [last = {}, before = {}] = storable(posted, limit).toReversed()
  check(messageSchema, last, 'message')
  const answer = [last, before].find(({ role }) => role === 'assistant')
  const hasSeenOthers = seenIds?.some((seen) => seen !== last.id && seen !== before.id) ?? false
  return {
    ...about,
    hasHistory: last.role === 'user' && (messages.some(isServedAnswer) || hasSeenOthers),
    prompt: last.role === 'user' ? checkedPrompt(last) : undefined,
    answer: answer && { id: String(answer.id), parts: itemsOf(answer.parts).map(fieldsOf) },
  }
}
