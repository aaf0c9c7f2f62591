'use client'
import type { Chat } from '@ai-sdk/react'
import { type ReactNode, useEffect, useReducer, useState } from 'react'
import type { ChatMessage } from '@/lib/agent'
import { openChat, reasonOf } from '@/lib/chat-client'
import type { User } from '@/lib/users'
import { Conversation } from './conversation'
import { Sidebar } from './sidebar'

export function Workspace({ id, user }: { id: string; user: User }): ReactNode {
  const [opened, setOpened] = useState<Chat<ChatMessage> | Error>()
  const [revision, noteChange] = useReducer((count: number) => count + 1, 0)

  useEffect(() => {
    let isCurrent = true
    const show = (result: Chat<ChatMessage> | Error): void => void (isCurrent && setOpened(result))
    openChat(id).then(show, show)
    return () => void (isCurrent = false)
  }, [id])

  return (
    <div className="workspace">
      <Sidebar user={user} currentId={id} revision={revision} />
      <main>
        {opened instanceof Error ? (
          <p role="alert">{reasonOf(opened)}</p>
        ) : (
          opened?.id === id && <Conversation key={id} chat={opened} onChange={noteChange} />
        )}
      </main>
    </div>
  )
}
