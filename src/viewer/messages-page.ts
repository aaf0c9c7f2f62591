import type { SessionEvent, SurfaceEvent } from '../events/event.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { messageIn } from '../session/surface.ts'
import type { MessageEntry, Page, Position } from './api.ts'
import { EntryMaker } from './entries.ts'
import type { Outlines } from './outlines.ts'
import { type StepChoice, requestAt } from './request-view.ts'
import type { WatchedLog } from './watched-log.ts'

const MESSAGES = 40
/** A result's tool is named by its call, which is seldom further back than this. */
const LOOK_BACK = 16
/** Messages that are nearer than this are read together. */
const WIDEST_GAP = 4096

async function eventsAt(log: WatchedLog, seqs: readonly number[]): Promise<SurfaceEvent[]> {
  const events = new Map<number, SessionEvent>(log.closers.map((closer) => [closer.seq, closer]))
  const stored = seqs.filter((seq) => !events.has(seq)).sort((a, b) => a - b)
  for (let first = 0, last = 0; first < stored.length; first = ++last) {
    while ((stored[last + 1] ?? Infinity) - stored[last]! < WIDEST_GAP) last++
    for (const record of await log.records(stored[first]!, stored[last]! + 1, { skipChunks: true }))
      if (!isPackedRow(record)) events.set(record.seq, record)
  }
  return seqs.map((seq) => events.get(seq) as SurfaceEvent)
}

export async function messagesPage(
  log: WatchedLog,
  outlines: Outlines,
  choice: StepChoice,
  position: Position,
): Promise<Page<MessageEntry>> {
  const { earlierLength, seqs } = await requestAt(log, outlines, choice)
  const to = Math.min(seqs.length, 'from' in position ? position.from + MESSAGES : position.before)
  const from = 'from' in position ? Math.min(position.from, to) : Math.max(0, to - MESSAGES)
  const start = Math.max(0, from - LOOK_BACK)
  const maker = new EntryMaker()
  const entries = (await eventsAt(log, seqs.slice(start, to))).map((event) => ({
    ...maker.message(event, messageIn(event)),
    isNew: event.seq >= earlierLength,
  }))
  return { items: entries.slice(from - start), from, to, ...(to === seqs.length && { tail: [] }) }
}
