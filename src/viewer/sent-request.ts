// A step's request as the one request builder makes it, with where each of its messages came from.
import { isDeepStrictEqual } from 'node:util'
import { isSurfaceEvent, type SessionEvent, type SurfaceEvent } from '../events/event.ts'
import { isPackedRow } from '../events/packed-rows.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { surfaceAfter } from '../query/event-links.ts'
import {
  buildRequest,
  changesIn,
  type LoggedRequest,
  type RequestDifference,
  standingDifference,
} from '../recorder/request.ts'
import { routeKey } from '../session/log-state.ts'
import { headerIn } from '../session/request-header.ts'
import { deriveEventMessage, messageIn } from '../session/surface.ts'
import { keepRecent } from '../store/recent.ts'
import type { Outline } from './outline.ts'
import type { WatchedLog } from './watched-log.ts'

export interface SentMessage {
  readonly message: Message
  /** The event that it was made from, unless it is only in the request. */
  readonly event: SurfaceEvent | undefined
  /** How it differs from the log. */
  readonly remark: string | undefined
}

export interface SentRequest {
  readonly header: Omit<LoggedRequest, 'messages'> | undefined
  readonly messages: readonly SentMessage[]
  /** The seqs of the log's messages that it does not have. */
  readonly leftOut: number[]
}

export const NO_REQUEST: SentRequest = { header: undefined, messages: [], leftOut: [] }

/** Messages that are nearer than this are read together. */
const WIDEST_GAP = 4096
/** The view compares a request with the one before, and then pages through it. */
const MOST_KEPT = 3

async function eventsAt(log: WatchedLog, seqs: readonly number[]): Promise<SurfaceEvent[]> {
  const events = new Map<number, SessionEvent>()
  const sorted = seqs.toSorted((a, b) => a - b)
  for (let first = 0, last = 0; first < sorted.length; first = ++last) {
    while ((sorted[last + 1] ?? Infinity) - sorted[last]! < WIDEST_GAP) last++
    for (const record of await log.records(sorted[first]!, sorted[last]! + 1, { skipChunks: true }))
      if (!isPackedRow(record)) events.set(record.seq, record)
  }
  return seqs.map((seq) => events.get(seq)!).filter(isSurfaceEvent)
}

function traced(
  nodes: readonly SurfaceEvent[],
  sent: readonly Message[],
  difference: RequestDifference,
): Omit<SentRequest, 'header'> {
  const unused = new Map<string, number[]>()
  for (const [place, node] of nodes.entries()) {
    const { id } = messageIn(node)
    if (deriveEventMessage(node) && !unused.get(id)?.push(place)) unused.set(id, [place])
  }
  const added = new Set(difference.messages)
  const places = sent.map((message) => unused.get(message.id)?.shift())
  const noticed = changesIn(difference)
  let earliestAfter = Infinity
  const messages = sent.toReversed().map((message, fromEnd): SentMessage => {
    const place = places.at(-1 - fromEnd)
    const event = nodes[place ?? -1]
    const isMoved = place !== undefined && place > earliestAfter
    earliestAfter = Math.min(earliestAfter, place ?? Infinity)
    const remarkOf = (): string | undefined => {
      if (added.has(message)) return 'written by the application'
      if (!event) return 'added, because the provider needs it'
      if (noticed.has(event.seq)) return 'with notices, after a refusal'
      if (!isDeepStrictEqual(message.content, messageIn(event).content)) return 'mended'
      return isMoved ? 'moved up' : undefined
    }
    return { message, event, remark: remarkOf() }
  })
  const leftOut = [...unused.values()].flat().sort((a, b) => a - b)
  return { messages: messages.reverse(), leftOut: leftOut.map((place) => nodes[place]!.seq) }
}

async function build(log: WatchedLog, outline: Outline, index: number): Promise<SentRequest> {
  const { steps, links, headerSeqs, next } = outline
  const { askedAt = next, differenceSeq } = steps[index] ?? {}
  const closers = index === steps.length ? log.closers.filter(isSurfaceEvent) : []
  const nodes = [...(await eventsAt(log, surfaceAfter(links, askedAt))), ...closers]
  const headerSeq = headerSeqs.findLast((seq) => seq < askedAt)
  const header = headerSeq === undefined ? undefined : headerIn(await log.event(headerSeq))
  const limitsSeq = index === steps.length && header ? outline.limitsSeqs[routeKey(header.config)] : undefined
  const limits = limitsSeq === undefined ? undefined : (await log.event(limitsSeq)).data
  const difference =
    differenceSeq === undefined
      ? standingDifference(nodes, limits)
      : ((await log.event(differenceSeq)).data as RequestDifference)
  // With no provider named, every answer is sent whole.
  const { messages, ...settings } = buildRequest(nodes, header ?? ({ config: {} } as RequestHeader), difference)
  return { header: header && settings, ...traced(nodes, messages, difference) }
}

/** An outline is dropped when its log is replaced, and these go with it. */
const kept = new WeakMap<Outline, Map<string, SentRequest>>()

/** The index after the last step stands for the request that would come next. */
export async function sentRequest(log: WatchedLog, outline: Outline, index: number): Promise<SentRequest> {
  const step = outline.steps[index]
  if (index < 0 || step?.isSilent) return NO_REQUEST
  const key = [step?.askedAt ?? `${outline.next} ${log.closers.length}`, step?.differenceSeq].join()
  if (!kept.has(outline)) kept.set(outline, new Map())
  const recent = kept.get(outline)!
  return keepRecent(recent, key, recent.get(key) ?? (await build(log, outline, index)), MOST_KEPT)
}
