import { type Chat, useChat } from '@ai-sdk/react'
import { type ReactNode, useEffect } from 'react'
import type { ChatMessage } from '@/lib/agent'
import { mayGoOn, reasonOf, stopAnswer } from '@/lib/chat-client'
import { Composer } from './composer'
import { Message } from './message'

const SUGGESTIONS = ['What is the weather in Lisbon?', 'Email the team that we ship today', 'Tell me a long story']

export function Conversation({ chat, onChange }: { chat: Chat<ChatMessage>; onChange(): void }): ReactNode {
  const { messages, status, error } = useChat({ chat })
  const isReconnecting = !!error && mayGoOn(error)
  const isBusy = status === 'submitted' || status === 'streaming' || isReconnecting

  useEffect(onChange, [status, onChange])

  return (
    <>
      <div className="scroller">
        <div className="messages">
          {messages.length === 0 && (
            <div className="welcome">
              <h1>What can I do for you?</h1>
              <p>Reload the page or kill the server at any moment. The answer goes on.</p>
              {SUGGESTIONS.map((text) => (
                <button key={text} onClick={() => chat.sendMessage({ text })}>
                  {text}
                </button>
              ))}
            </div>
          )}
          {messages.map((message) => (
            <Message key={message.id} chat={chat} message={message} isBusy={isBusy} />
          ))}
          {isReconnecting && <p role="status">Reconnecting…</p>}
          {error && !isReconnecting && (
            <p role="alert">
              {reasonOf(error)} <button onClick={() => chat.sendMessage()}>Try again</button>
            </p>
          )}
        </div>
      </div>
      <Composer isBusy={isBusy} onSend={chat.sendMessage} onStop={() => stopAnswer(chat.id)} />
    </>
  )
}
