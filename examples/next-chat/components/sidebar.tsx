import Link from 'next/link'
import { useRouter } from 'next/navigation'
import { type ReactNode, useEffect, useState } from 'react'
import { type ChatList, deleteChat, listChats } from '@/lib/chat-client'
import { signIn, type User, USERS } from '@/lib/users'

interface Props {
  readonly user: User
  readonly currentId: string
  /** The list is loaded again whenever this changes. */
  readonly revision: number
}

/** Each typed word is searched for as the beginning of a word. */
const queryFor = (typed: string): string => (typed.match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => `${word}*`).join(' ')

export function Sidebar({ user, currentId, revision }: Props): ReactNode {
  const router = useRouter()
  const [query, setQuery] = useState('')
  const [{ items, nextCursor }, setList] = useState<ChatList>({ items: [] })

  useEffect(() => {
    let isCurrent = true
    void listChats(query).then((list) => isCurrent && setList(list))
    return () => void (isCurrent = false)
  }, [query, revision])

  async function showMore(): Promise<void> {
    const page = await listChats(query, nextCursor)
    setList({ ...page, items: [...items, ...page.items.filter(({ id }) => !items.some((shown) => shown.id === id))] })
  }

  async function remove(id: string): Promise<void> {
    if (!confirm('Delete this chat for good?')) return
    await deleteChat(id)
    setList((list) => ({ ...list, items: list.items.filter((item) => item.id !== id) }))
    if (id === currentId) router.push('/')
  }

  return (
    <aside>
      <Link className="button primary" href="/" prefetch={false}>
        New chat
      </Link>
      <input
        type="search"
        placeholder="Search chats"
        aria-label="Search chats"
        onChange={({ target }) => setQuery(queryFor(target.value))}
      />
      <nav aria-label="Chats">
        {items.map(({ id, title }) => (
          <div key={id} aria-current={id === currentId}>
            <Link href={{ query: { chat: id } }} prefetch={false}>
              {title ?? 'Untitled'}
            </Link>
            <button className="quiet" aria-label="Delete" onClick={() => remove(id)}>
              ×
            </button>
          </div>
        ))}
        {items.length === 0 && <p>{query ? 'Nothing matches.' : 'No chats yet.'}</p>}
        {nextCursor && <button onClick={showMore}>Show more</button>}
      </nav>
      <footer>
        {USERS.map((name) => (
          <button key={name} aria-pressed={name === user} onClick={() => signIn(name)}>
            {name}
          </button>
        ))}
      </footer>
    </aside>
  )
}
