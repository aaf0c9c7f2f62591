// The page's side of the routes.
import { Chat } from '@ai-sdk/react'
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai'
import type { ChatListItem, StoredChat } from 'turnlog/ai-sdk'
import type { ChatMessage } from './agent'

const API = '/api/chat'
const MOST_TRIES = 60

export interface ChatList {
  readonly items: Pick<ChatListItem, 'id' | 'title'>[]
  readonly nextCursor?: string
}

/** Sends a request again while the server is away. One that did arrive is stored and answered only once. */
async function fetchPatiently(url: string | URL | Request, init?: RequestInit, tries = MOST_TRIES): Promise<Response> {
  try {
    const response = await fetch(url, init)
    if (response.status <= 500 || tries === 1) return response
  } catch (error) {
    if (!(error instanceof TypeError) || tries === 1) throw error
  }
  await new Promise((resolve) => setTimeout(resolve, 1000))
  return fetchPatiently(url, init, tries - 1)
}

async function request(path: string, method = 'GET'): Promise<Response> {
  const response = await fetchPatiently(API + path, { method, headers: { 'content-type': 'application/json' } })
  if (!response.ok && response.status !== 404) throw new Error(await response.text())
  return response
}

export const listChats = async (q: string, cursor?: string): Promise<ChatList> =>
  (await request(`?${new URLSearchParams(cursor ? { q, cursor } : { q })}`)).json()

export const stopAnswer = (id: string): Promise<Response> => request(`/${encodeURIComponent(id)}/stop`, 'POST')

export const deleteChat = (id: string): Promise<Response> => request(`/${encodeURIComponent(id)}`, 'DELETE')

export async function openChat(id: string): Promise<Chat<ChatMessage>> {
  const path = `/${encodeURIComponent(id)}`
  const { messages = [], status }: Partial<StoredChat<ChatMessage>> = await (await request(`${path}?limit=1000`)).json()
  const lastPrompt = (): string | undefined => chat.messages.findLast(({ role }) => role === 'user')?.id
  // The server refuses an edit or a regenerate that would take back messages after the last one that this tab has seen.
  let seen = messages.map((message) => message.id)
  let wasAccepted = false
  const transport = new DefaultChatTransport<ChatMessage>({
    api: API,
    async fetch(url, init) {
      wasAccepted = false
      const response = await fetchPatiently(url, init)
      wasAccepted = response.ok
      return response
    },
    prepareSendMessagesRequest: ({ messages: all, trigger, messageId }) => ({
      body: { id, messages: all.slice(-2), trigger, messageId, seenIds: seen.slice(Math.max(0, all.length - 2)) },
    }),
    prepareReconnectToStreamRequest: () => ({ api: `${API}${path}/stream?after=${lastPrompt()}` }),
  })
  let retries = 0
  const chat = new Chat({
    id,
    messages,
    transport,
    onError(error) {
      if (mayGoOn(error) && retries++ < MOST_TRIES) setTimeout(() => void chat.resumeStream(), 1000)
    },
    onFinish({ isError }) {
      if (!isError) retries = 0
      if (wasAccepted) seen = chat.messages.map((message) => message.id)
    },
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  })
  if (status === 'running' || status === 'interrupted') void chat.resumeStream()
  return chat
}

/** A request that was refused has its reason in JSON. */
export const reasonOf = ({ message }: Error): string =>
  message.startsWith('{"error":') ? JSON.parse(message).error : message

/** Whether the connection broke or the server is being replaced, so that the answer goes on elsewhere. */
export const mayGoOn = (error: Error): boolean => error instanceof TypeError || error.message.endsWith('Reconnect.')
