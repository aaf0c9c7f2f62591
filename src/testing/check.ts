import type { SessionEvent } from '../events/event.ts'
import type { Turnlog } from '../open.ts'

/** By name. Each gets one empty store, opened twice as if by two processes. */
export type Checks = Record<string, (first: Turnlog, second: Turnlog) => Promise<void>>

export const storedIn = async ({ persistence }: Turnlog, id: string): Promise<readonly SessionEvent[]> =>
  (await persistence.readFrom(id, 0)).events

export const named = (name: string): { name: string } => ({ name })
