// The one function that makes a request from the log. What is sent is what it gives.
import { type Envelope, isSurfaceEvent } from '../events/event.ts'
import { fieldsOf, type JsonObject } from '../events/json.ts'
import type { Failure, Message, RequestHeader } from '../events/shapes.ts'
import { LIMITS_EVENT } from '../events/vocabulary.ts'
import { type LogSummary, routeKey } from '../session/log-state.ts'
import { headerIn } from '../session/request-header.ts'
import { Surface, type SurfaceNode } from '../session/surface.ts'
import type { ModelLimits } from './model-limits.ts'
import { type Change, CHANGES, withChanges } from './notices.ts'
import { type Omission, omissionsByNode } from './omissions.ts'
import { messagesToSend, type NodeToSend } from './provider-messages.ts'

export const REQUEST_EVENT: string = 'turnlog/request'

/** Some of the log's messages by their places, from the first up to the second, or a message of the application's. */
type Piece = readonly [from: number, to: number] | Message

/** How a step's request differed from what the surface and the header give. It is logged only if it did. */
export interface RequestDifference extends Partial<Record<Change, readonly number[]>> {
  readonly settings?: JsonObject
  /** Of a later try: why the one before it failed. */
  readonly failure?: Failure
  /** The seq from which requests have had the changes. For each change, the difference lists the seqs of its messages. */
  readonly since?: number
  /** As earlier releases logged it: the seqs of the messages that had every change but `withheld`. */
  readonly notices?: readonly number[]
  /** What the application made of the messages. */
  readonly messages?: readonly Piece[]
}

export interface LoggedRequest extends RequestHeader {
  /** What the header has no place for, such as `topP` and the output's schema. */
  readonly settings?: JsonObject
  readonly messages: Message[]
}

/** Describes an edited list by the places of the messages that it kept. Gives `undefined` if nothing changed. */
export function piecesOf(before: readonly Message[], after: readonly Message[]): Piece[] | undefined {
  if (before.length === after.length && before.every((message, index) => message === after[index])) return undefined
  const places = new Map(before.map((message, index) => [message, index]))
  const pieces: Piece[] = []
  for (const message of after) {
    const [place, last] = [places.get(message), pieces.at(-1)]
    if (place === undefined) pieces.push(message)
    else if (last && !('role' in last) && last[1] === place) pieces[pieces.length - 1] = [last[0], place + 1]
    else pieces.push([place, place + 1])
  }
  return pieces
}

/** The changes that a request made, by the seq of each message. */
export function changesIn(difference: RequestDifference): Map<number, Change[]> {
  const changes = new Map<number, Change[]>()
  for (const change of CHANGES)
    for (const seq of difference[change] ?? (change === 'withheld' ? [] : (difference.notices ?? [])))
      changes.set(seq, [...(changes.get(seq) ?? []), change])
  return changes
}

/** How a request with these omissions differs from the log. */
export function differenceOf(nodes: readonly SurfaceNode[], omissions: readonly Omission[]): RequestDifference {
  const difference: Partial<Record<Change, number[]>> & { since?: number } = {}
  for (const [{ seq }, each] of omissionsByNode(nodes, omissions)) {
    for (const { change, since } of each) {
      ;(difference[change] ??= []).push(seq)
      difference.since = Math.max(difference.since ?? 0, since)
    }
  }
  return difference
}

export function buildRequest(
  nodes: readonly SurfaceNode[],
  header: RequestHeader,
  difference: RequestDifference = {},
): LoggedRequest {
  const { settings, messages: pieces, since: changedAt = Infinity } = difference
  const changes = changesIn(difference)
  const changed = (node: SurfaceNode): NodeToSend =>
    changes.has(node.seq) ? { ...withChanges(node, changes.get(node.seq)!), changedAt } : node
  const own = messagesToSend(changes.size > 0 ? nodes.map(changed) : nodes, header.config)
  const messages = pieces?.flatMap((piece) => ('role' in piece ? [piece] : own.slice(...piece))) ?? own
  return { ...header, ...(settings && { settings }), messages }
}

/** How every request to a model differs from the log, given the payload of its `turnlog/model-limits` event. */
export function standingDifference(nodes: readonly SurfaceNode[], limits: unknown): RequestDifference {
  const { standing = [] }: ModelLimits = fieldsOf(limits)
  return differenceOf(nodes, standing)
}

/** What the latest model would be sent next, without what it has refused for good. */
export function nextRequest(
  nodes: readonly SurfaceNode[],
  header: RequestHeader,
  modelLimits: LogSummary['modelLimits'],
): LoggedRequest {
  return buildRequest(nodes, header, standingDifference(nodes, modelLimits[routeKey(header.config)]))
}

const ENDS_A_REQUEST: ReadonlySet<string> = new Set(['step/start', 'step/end', 'assistant/message'])

/**
 * The request that some events lead to, from seq 0 on. For what a step sent, give the events before its answer. For what
 * would be sent next, give them all. It is `undefined` before the first request.
 */
export function requestFrom(events: Iterable<Envelope>): LoggedRequest | undefined {
  const surface = new Surface()
  let header: RequestHeader | undefined
  let difference: RequestDifference | undefined
  let isInRequest = false
  const modelLimits: Record<string, unknown> = {}
  for (const event of events) {
    if (isSurfaceEvent(event)) surface.apply(event)
    if (event.type === 'request/header') header = headerIn(event)
    else if (event.type === REQUEST_EVENT) difference = event.data as RequestDifference
    else if (event.type === LIMITS_EVENT) modelLimits[routeKey(fieldsOf(event.data))] = event.data
    else if (ENDS_A_REQUEST.has(event.type) && typeof event.surfaceOp !== 'object')
      [difference, isInRequest] = [undefined, event.type === 'step/start']
  }
  if (!header) return undefined
  return isInRequest ? buildRequest(surface.nodes, header, difference) : nextRequest(surface.nodes, header, modelLimits)
}
