import { isAppendSurfaceEvent, isSurfaceEvent, type SessionEvent } from '../events/event.ts'
import { firstSeqOf } from '../events/packed-rows.ts'
import { Transcriber } from '../projections/transcript.ts'
import type { Entry, Page, Position } from './api.ts'
import { EntryMaker } from './entries.ts'
import { scan } from './scan.ts'
import type { WatchedLog } from './watched-log.ts'

const MESSAGES = 24

const isAnswer = (event: SessionEvent): boolean => event.type === 'assistant/message' && isAppendSurfaceEvent(event)

/** An entry is on the page that has the event which completes it, so a page may begin at any seq. */
export async function transcriptPage(log: WatchedLog, position: Position): Promise<Page<Entry>> {
  const { length, closers, hasOwner } = log
  const { from, to } = await scan(log, position, { count: MESSAGES, matches: isSurfaceEvent })
  // The last answer names the tools of the results after it, and no stream reaches back past it.
  const earlier = await scan(log, { before: from }, { count: 1, matches: isAnswer })

  const maker = new EntryMaker()
  let entries: Entry[] = []
  const transcriber = new Transcriber((entry) => entries.push(maker.entry(entry)))
  for (const record of await log.records(earlier.events[0]?.seq ?? earlier.from, Math.min(to, length))) {
    transcriber.add(record)
    if (firstSeqOf(record) < from) entries = []
  }
  const items = entries.splice(0)
  if (to < length) return { items, from, to }

  for (const closer of closers) transcriber.add(closer)
  transcriber.finish()
  return { items, from, to, tail: hasOwner ? entries.map((entry) => ({ ...entry, isStreaming: true })) : entries }
}
