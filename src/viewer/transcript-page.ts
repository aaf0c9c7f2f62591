import { isAppendSurfaceEvent, isSurfaceEvent, type SessionEvent } from '../events/event.ts'
import { firstSeqOf } from '../events/packed-rows.ts'
import { Narrator, type Passage } from '../projections/narrator.ts'
import type { Entry, Page, Position } from './api.ts'
import { entryOf } from './entries.ts'
import { scan } from './scan.ts'
import type { WatchedLog } from './watched-log.ts'

const MESSAGES = 24

const isAnswer = (event: SessionEvent): boolean => event.type === 'assistant/message' && isAppendSurfaceEvent(event)

const endsHold = ({ type }: SessionEvent): boolean => type === 'step/start' || type === 'turn/end'

/** An entry is on the page that has the event which completes it, so a page may begin at any seq. */
export async function transcriptPage(log: WatchedLog, position: Position): Promise<Page<Entry>> {
  const { length, closers, hasOwner } = log
  const scanned = await scan(log, position, { count: MESSAGES, matches: isSurfaceEvent })
  const { from } = scanned
  let { to } = scanned
  // The last answer has the calls of the results after it, and no stream reaches back past it.
  const earlier = await scan(log, { before: from }, { count: 1, matches: isAnswer })

  let passages: Passage[] = []
  const narrator = new Narrator((passage) => passages.push(passage))
  async function narrate(start: number, end: number): Promise<void> {
    for (const record of await log.records(start, Math.min(end, length))) {
      narrator.add(record)
      if (firstSeqOf(record) < from) passages = []
    }
  }
  await narrate(earlier.events[0]?.seq ?? earlier.from, to)
  if ('from' in position && narrator.isHolding && to < length) {
    // A link may lead to the first of many results, and the page that begins there must show it.
    const rest = await scan(log, { from: to }, { count: 1, matches: endsHold })
    await narrate(to, (to = Math.min(length, (rest.events[0]?.seq ?? rest.to - 1) + 1)))
  }
  const items = passages.splice(0).map(entryOf)
  if (to < length) return { items, from, to }

  for (const closer of closers) narrator.add(closer)
  narrator.finish()
  const streaming = (entry: Entry): Entry =>
    hasOwner && entry.kind === 'unfinished' ? { ...entry, isStreaming: true } : entry
  return { items, from, to, tail: passages.map(entryOf).map(streaming) }
}
