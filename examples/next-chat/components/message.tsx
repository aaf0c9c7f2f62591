import type { Chat } from '@ai-sdk/react'
import { isToolUIPart } from 'ai'
import { type ReactNode, useState } from 'react'
import type { ChatMessage } from '@/lib/agent'
import { submitOnEnter } from './composer'
import { ToolCall } from './tool-call'

interface Props {
  readonly chat: Chat<ChatMessage>
  readonly message: ChatMessage
  readonly isBusy: boolean
}

export function Message({ chat, message: { id, role, parts }, isBusy }: Props): ReactNode {
  const [draft, setDraft] = useState<string>()

  function saveEdit(text: string): void {
    if (isBusy) return
    setDraft(undefined)
    void chat.sendMessage({ text, files: parts.filter((part) => part.type === 'file'), messageId: id })
  }

  if (draft !== undefined)
    return (
      <form className="composer" action={() => saveEdit(draft)}>
        <textarea
          autoFocus
          required
          aria-label="Edited message"
          value={draft}
          onChange={({ target }) => setDraft(target.value)}
          onKeyDown={submitOnEnter}
        />
        <button type="button" className="quiet" onClick={() => setDraft(undefined)}>
          Cancel
        </button>
        <button className="primary">Save</button>
      </form>
    )

  const mayApprove = !isBusy && id === chat.lastMessage?.id
  const text = parts.map((part) => (part.type === 'text' ? part.text : '')).join('')
  return (
    <article className={role}>
      <div className="parts">
        {parts.map((part, index) => {
          if (part.type === 'text') return <p key={index}>{part.text}</p>
          if (isToolUIPart(part))
            return (
              <ToolCall key={index} call={part} onVerdict={mayApprove ? chat.addToolApprovalResponse : undefined} />
            )
          if (part.type !== 'file') return null
          if (part.mediaType.startsWith('image/')) return <img key={index} src={part.url} alt={part.filename} />
          return <code key={index}>{part.filename}</code>
        })}
      </div>
      <button
        className="quiet"
        disabled={isBusy}
        onClick={() => (role === 'user' ? setDraft(text) : chat.regenerate({ messageId: id }))}
      >
        {role === 'user' ? 'Edit' : 'Regenerate'}
      </button>
    </article>
  )
}
