import { isDeepStrictEqual } from 'node:util'
import { toJson } from '../events/lines.ts'
import { eventsIn } from './event-log.ts'
import type { Timeline } from './timeline.ts'

const EVENTS_AT_ONCE = 50_000

/** Whether `whole` begins with every event of `start`, however each packs them. */
export async function startsWith(whole: Timeline, start: Timeline): Promise<boolean> {
  const length = start.state.seq
  if (length > whole.state.seq) return false
  for (let from = 0; from < length; from += EVENTS_AT_ONCE) {
    const to = Math.min(length, from + EVENTS_AT_ONCE)
    await Promise.all([whole.log.fetch(from, to), start.log.fetch(from, to)])
    const [ours, theirs] = [[...whole.log.records(from, to)], [...start.log.records(from, to)]]
    if (ours.length === theirs.length && ours.every((record, at) => toJson(record) === toJson(theirs[at]))) continue
    if (!isDeepStrictEqual(eventsIn(ours, from, to), eventsIn(theirs, from, to))) return false
  }
  return true
}
