import type { SessionEvent } from '../events/event.ts'
import { expandRow, isPackedRow } from '../events/packed-rows.ts'
import type { Position } from './api.ts'
import type { WatchedLog } from './watched-log.ts'

/** One page looks no further than this. A rare type is found by asking for the next page, and the next. */
const MOST_EVENTS = 100_000
const [FIRST_WINDOW, LARGEST_WINDOW] = [128, 16_384]

export const furthestFrom = (position: Position): number =>
  'from' in position ? position.from + MOST_EVENTS : position.before

export interface Wanted {
  readonly count: number
  readonly withChunks?: boolean
  matches(event: SessionEvent): boolean
}

/** The nearest events on one side of a position, and the range of seqs in which they are all that match. */
export async function scan(
  log: WatchedLog,
  position: Position,
  { count, withChunks, matches }: Wanted,
): Promise<{ events: SessionEvent[]; from: number; to: number }> {
  const { length } = log
  const isForward = 'from' in position
  const start = isForward ? position.from : Math.min(position.before, length)
  const bound = isForward ? Math.max(start, Math.min(length, start + MOST_EVENTS)) : Math.max(0, start - MOST_EVENTS)
  const found: SessionEvent[] = []
  let reached = start
  // Logs differ a thousandfold in events to a message, so the window starts small and grows.
  for (
    let window = FIRST_WINDOW;
    reached !== bound && found.length < count;
    window = Math.min(window * 4, LARGEST_WINDOW)
  ) {
    const next = isForward ? Math.min(bound, reached + window) : Math.max(bound, reached - window)
    const records = await log.records(Math.min(reached, next), Math.max(reached, next), { skipChunks: !withChunks })
    const events = records
      .flatMap((record) => (!isPackedRow(record) ? record : withChunks ? expandRow(record) : []))
      .filter(matches)
    found.push(...(isForward ? events : events.reverse()).slice(0, count - found.length + 1))
    reached = next
  }
  const leftOver = found.splice(count)[0]
  if (isForward) return { events: found, from: start, to: leftOver?.seq ?? reached }
  return { events: found.reverse(), from: leftOver ? leftOver.seq + 1 : reached, to: start }
}
