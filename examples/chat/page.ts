// The page's side. Give the chat that this opens to `useChat({ chat })`.
import { Chat, type UIMessage } from '@ai-sdk/react'
import { DefaultChatTransport } from 'ai'
import type { StoredChat } from 'turnlog/ai-sdk'

export async function openChat(id: string, api = '/api/chat'): Promise<Chat<UIMessage>> {
  const response = await fetch(`${api}/${id}`)
  if (!response.ok && response.status !== 404) throw new Error(await response.text())
  const { messages = [], resumeFrom } = (await response.json()) as Partial<StoredChat<UIMessage>>
  const lastPrompt = (): string | undefined => chat.messages.findLast(({ role }) => role === 'user')?.id
  const transport = new DefaultChatTransport({
    api,
    prepareSendMessagesRequest: ({ messages: all, trigger, messageId, body }) => ({
      body: { ...body, id, messages: all.slice(-2), trigger, messageId },
    }),
    prepareReconnectToStreamRequest: () => ({ api: `${api}/${id}/stream?after=${lastPrompt()}` }),
  })
  const chat = new Chat({ id, messages, transport })
  if (resumeFrom !== undefined) void chat.resumeStream()
  return chat
}

export const stop = (id: string, api = '/api/chat'): Promise<Response> =>
  fetch(`${api}/${id}/stop`, { method: 'POST', headers: { 'content-type': 'application/json' } })
