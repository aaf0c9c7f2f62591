// What the model was given at one step, and how that differs from the step before.
import { asText } from '../events/content.ts'
import { isSurfaceEvent, type SessionEvent, type SurfaceEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import { surfaceAfter } from '../query/event-links.ts'
import { headerEquals, headerIn } from '../session/request-header.ts'
import { messageIn } from '../session/surface.ts'
import type { RequestHeader } from '../events/shapes.ts'
import type { MessageEntry, Page, Position, RequestSettings, RequestView } from './api.ts'
import { EntryMaker } from './entries.ts'
import type { Outline } from './outline.ts'
import type { Outlines } from './outlines.ts'
import type { WatchedLog } from './watched-log.ts'

const MESSAGES = 40
/** A result's tool is named by its call, which is seldom further back than this. */
const LOOK_BACK = 16
/** Messages that are nearer than this are read together. */
const WIDEST_GAP = 4096

/** A step by its number from 1, or by one of its events. With neither, the request that would come next. */
export interface StepChoice {
  readonly step?: number
  readonly at?: number
}

interface Request {
  readonly outline: Outline
  readonly index: number
  /** How many events there were at this request, and at the one before. */
  readonly length: number
  readonly earlierLength: number
  readonly seqs: number[]
}

function spokenAfter({ links, silentSeqs }: Outline, length: number): number[] {
  const silent = new Set(silentSeqs)
  return surfaceAfter(links, length).filter((seq) => !silent.has(seq))
}

async function requestAt(log: WatchedLog, outlines: Outlines, { step, at }: StepChoice): Promise<Request> {
  const outline = await outlines.ready(log, ({ steps }) =>
    step === undefined ? (steps.at(-1)?.seq ?? 0) > (at ?? Infinity) : steps.length > step,
  )
  const { steps, next } = outline
  const chosen =
    step === undefined ? (at === undefined ? Infinity : steps.findLastIndex(({ seq }) => seq <= at)) : step - 1
  const index = Math.max(0, Math.min(chosen, steps.length))
  const lengthAt = (place: number): number => (place < 0 ? 0 : (steps[place]?.askedAt ?? next))
  const closers = index === steps.length ? log.closers.filter(isSurfaceEvent).map(({ seq }) => seq) : []
  const seqs = [...spokenAfter(outline, lengthAt(index)), ...closers]
  return { outline, index, length: lengthAt(index), earlierLength: lengthAt(index - 1), seqs }
}

function settingsOf({ config, system, tools = [] }: RequestHeader): RequestSettings {
  const toTool = (tool: unknown): RequestSettings['tools'][number] => {
    const { name = tool, description, parameters } = fieldsOf(tool)
    return {
      name: asText(name),
      description: asText(description),
      parameters: JSON.stringify(parameters, null, 2) ?? '',
    }
  }
  return { config, system: asText(system), tools: [tools].flat().map(toTool) }
}

export async function requestView(log: WatchedLog, outlines: Outlines, choice: StepChoice): Promise<RequestView> {
  const { outline, index, length, earlierLength, seqs } = await requestAt(log, outlines, choice)
  const headerAfter = async (count: number): Promise<RequestHeader | undefined> => {
    const seq = outline.headerSeqs.findLast((each) => each < count)
    return seq === undefined ? undefined : headerIn(await log.event(seq))
  }
  const [header, earlier] = [await headerAfter(length), await headerAfter(earlierLength)]
  const added = seqs.filter((seq) => seq >= earlierLength)
  const present = new Set(seqs)
  return {
    number: index + 1,
    stepCount: outline.next < log.length ? undefined : outline.steps.length,
    step: outline.steps[index],
    settings: header && settingsOf(header),
    earlierSettings: header && earlier && !headerEquals(header, earlier) ? settingsOf(earlier) : undefined,
    messageCount: seqs.length,
    addedCount: added.length,
    firstAdded: added.length > 0 ? seqs.indexOf(added[0]!) : seqs.length,
    removed: spokenAfter(outline, earlierLength).filter((seq) => !present.has(seq)),
    generation: outline.links.nodes.findLast(([seq, place]) => seq !== place && seq < length)?.[0] ?? 0,
  }
}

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
