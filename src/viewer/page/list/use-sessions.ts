import { useState } from 'preact/hooks'
import type { ListChanges, SessionRow } from '../../api.ts'
import { get } from '../client.ts'
import { usePoll } from '../requests.ts'

export type Sessions = Omit<ListChanges, 'removed'>

/** These outlive the list's page, so that coming back to it is instant. */
const rows = new Map<string, SessionRow>()
let known: Sessions | undefined

export function useSessions(): { list: Sessions | undefined; error: Error | undefined } {
  const [list, setList] = useState(known)
  const error = usePoll(async (signal) => {
    const { sessions, removed, ...rest } = await get('sessions', { since: known?.version }, { signal }).catch(
      (failure: unknown) => {
        // The server that answers next may be another, which counts its versions anew.
        if (!signal.aborted) known = undefined
        throw failure
      },
    )
    if (!known) rows.clear()
    for (const id of removed) rows.delete(id)
    for (const session of sessions) rows.set(session.id, session)
    known = { ...rest, sessions: known?.version === rest.version ? known.sessions : [...rows.values()] }
    setList(known)
    return rest.unread > 0 ? 100 : 700
  }, [])
  return { list, error }
}
