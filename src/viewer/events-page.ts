import type { SessionEvent } from '../events/event.ts'
import { gistOf } from '../query/event-text.ts'
import type { EventRow, Page, Position } from './api.ts'
import { scan } from './scan.ts'
import type { WatchedLog } from './watched-log.ts'

const EVENTS = 50
const CHUNK = 'assistant/chunk'

const rowOf = (event: SessionEvent): EventRow => ({
  seq: event.seq,
  time: event.time,
  type: event.type,
  gist: gistOf(event),
})

/** With no types, it has every event but the chunks, which would be 99 in 100. `also` is a seq that a link led to. */
export async function eventsPage(
  log: WatchedLog,
  position: Position,
  types: readonly string[],
  also?: number,
): Promise<Page<EventRow>> {
  const { length, closers } = log
  const isWanted = (type: string): boolean =>
    types.length === 0 ? type !== CHUNK : types.includes(type) || types.includes('*')
  const { events, from, to } = await scan(log, position, {
    count: EVENTS,
    withChunks: isWanted(CHUNK),
    matches: ({ type }) => isWanted(type),
  })
  if (also !== undefined && also >= from && also < to && !events.some(({ seq }) => seq === also)) {
    events.push(await log.event(also))
    events.sort((a, b) => a.seq - b.seq)
  }
  const items = events.map(rowOf)
  if (to < length) return { items, from, to }
  const unstored = closers.filter(({ type, seq }) => isWanted(type) || seq === also)
  return { items, from, to, tail: unstored.map((closer) => ({ ...rowOf(closer), isUnstored: true })) }
}
