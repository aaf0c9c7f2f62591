// The page's side. Give the chat that this opens to `useChat({ chat })`.
import { Chat, type UIMessage } from '@ai-sdk/react'
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai'
import type { StoredChat } from 'turnlog/ai-sdk'

/** Sends a request again while the server is away. One that did arrive is stored and answered only once. */
async function fetchPatiently(url: string | URL | Request, init?: RequestInit, tries = 30): Promise<Response> {
  try {
    const response = await fetch(url, init)
    if (response.status <= 500 || tries === 1) return response
  } catch (error) {
    if (!(error instanceof TypeError) || tries === 1) throw error
  }
  await new Promise((resolve) => setTimeout(resolve, 1000))
  return fetchPatiently(url, init, tries - 1)
}

export async function openChat(id: string, api = '/api/chat'): Promise<Chat<UIMessage>> {
  const response = await fetch(`${api}/${id}`)
  if (!response.ok && response.status !== 404) throw new Error(await response.text())
  const { messages = [], status } = (await response.json()) as Partial<StoredChat<UIMessage>>
  const lastPrompt = (): string | undefined => chat.messages.findLast(({ role }) => role === 'user')?.id
  let seen = messages.map((message) => message.id)
  let wasAccepted = false
  const transport = new DefaultChatTransport({
    api,
    async fetch(url, init) {
      wasAccepted = false
      const answer = await fetchPatiently(url, init)
      wasAccepted = answer.ok
      return answer
    },
    prepareSendMessagesRequest: ({ messages: all, trigger, messageId, body }) => ({
      body: {
        ...body,
        id,
        messages: all.slice(-2),
        trigger,
        messageId,
        seenIds: seen.slice(Math.max(0, all.length - 2)),
      },
    }),
    prepareReconnectToStreamRequest: () => ({ api: `${api}/${id}/stream?after=${lastPrompt()}` }),
  })
  let retries = 0
  const onError = (error: Error): void => {
    const mayGoOn = error instanceof TypeError || error.message.endsWith('Reconnect.')
    if (mayGoOn && retries++ < 30) setTimeout(() => void chat.resumeStream(), 1000)
  }
  const chat = new Chat({
    id,
    messages,
    transport,
    onError,
    onFinish({ isError }) {
      if (!isError) retries = 0
      if (wasAccepted) seen = chat.messages.map((message) => message.id)
    },
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  })
  if (status === 'running' || status === 'interrupted') void chat.resumeStream()
  return chat
}

export const stop = (id: string, api = '/api/chat'): Promise<Response> =>
  fetch(`${api}/${id}/stop`, { method: 'POST', headers: { 'content-type': 'application/json' } })
