// The shape of a log without its text: its steps, and which events the model saw at each. It is plain JSON.
import { isRetraction, isSummary } from '../conversation/reasons.ts'
import { asText } from '../events/content.ts'
import { type Envelope, isReplacementSurfaceEvent, isSurfaceEvent, type SessionEvent } from '../events/event.ts'
import { fieldsOf, isInt } from '../events/json.ts'
import {
  expandRow,
  isPackedRow,
  lastTimeOf,
  type PackedRow,
  seqAfter,
  type StorageRecord,
} from '../events/packed-rows.ts'
import { APPROVAL_EVENT, HANDOVER_EVENT, LIMITS_EVENT } from '../events/vocabulary.ts'
import { addLinks, type EventLinks, noLinks } from '../query/event-links.ts'
import { routeKey } from '../session/log-state.ts'
import { messageIn } from '../session/surface.ts'
import type { Step } from './api.ts'
import { addToStep, LONGEST_NAME, noteFailure, noteSilence, numberIn, type OpenStep, wantsToken } from './step-times.ts'

/** Raise it when the shape or the meaning changes. */
export const OUTLINE_VERSION = 4

export interface Outline {
  /** The first event that it does not cover. */
  next: number
  readonly steps: Step[]
  readonly links: EventLinks
  readonly headerSeqs: number[]
  /** The seq of each model's latest `turnlog/model-limits` event, by `routeKey`. */
  readonly limitsSeqs: Record<string, number>
  readonly typeCounts: [type: string, count: number][]
  contextWindow?: number
  hasCompacted?: boolean
  /** Of the last step. */
  open?: OpenStep
  /** Of the open turn: the calls that a person refused, and whether it is being handed over. */
  refusedIds: unknown[]
  isHandedOver?: boolean
}

export const emptyOutline = (): Outline => ({
  next: 0,
  steps: [],
  links: noLinks(),
  headerSeqs: [],
  limitsSeqs: {},
  typeCounts: [],
  refusedIds: [],
})

function endStep({ steps, open }: Outline, seq: number): void {
  const step = steps.at(-1)
  if (!step?.isOpen) return
  step.askedAt ??= open?.retractedAt ?? seq
  step.isOpen = undefined
}

/** A turn stands in the list by itself until its first step takes that place. */
function startStep(outline: Outline, { type, seq, time, data }: SessionEvent): void {
  const { steps } = outline
  const { turn, step } = fieldsOf(data)
  const isTurn = type === 'turn/start'
  endStep(outline, seq)
  if (!isTurn && steps.at(-1)?.step === 0 && steps.at(-1)?.turn === turn) steps.pop()
  if (isTurn) Object.assign(outline, { refusedIds: [], isHandedOver: undefined })
  const numbers = { turn: isInt(turn) ? turn : 0, step: isInt(step) && !isTurn ? step : 0 }
  const request = isTurn ? { isSilent: true } : { model: { from: 0 }, contextWindow: outline.contextWindow }
  steps.push({ seq, time, ...numbers, ...request, durationMs: 0, failures: [], tools: [], retries: 0, isOpen: true })
  outline.open = { isAsking: true, callIds: [] }
}

/** Only the end of its turn tells what became of a request that has no answer. */
function endTurn(outline: Outline, step: Step, { seq, data }: Envelope): void {
  const { kind } = fieldsOf(fieldsOf(data).reason)
  endStep(outline, seq)
  if (kind !== 'completed') step.ending = outline.isHandedOver ? 'handed over' : asText(kind).slice(0, LONGEST_NAME)
  if (kind === 'error' || kind === 'aborted') noteFailure(step, step.durationMs)
  else if (kind !== 'interrupted' && outline.open?.isAsking && step.failures.length === 0) noteSilence(step)
}

function addEvent(outline: Outline, event: SessionEvent): void {
  const { type, seq }: Envelope = event
  const data = fieldsOf(event.data)
  addLinks(outline.links, event)
  if (type === 'step/start' || type === 'turn/start') return startStep(outline, event)
  if (type === 'request/header') outline.headerSeqs.push(seq)
  if (type === LIMITS_EVENT) outline.limitsSeqs[routeKey(data)] = seq
  if (type === 'request/context') outline.contextWindow = numberIn(data.contextWindow)
  if (type === APPROVAL_EVENT && !data.approved) outline.refusedIds.push(data.callId)
  if (type === HANDOVER_EVENT) outline.isHandedOver = true
  if (isSurfaceEvent(event) && isReplacementSurfaceEvent(event)) {
    outline.hasCompacted ||= isSummary(messageIn(event))
    if (outline.open && isRetraction(messageIn(event))) outline.open.retractedAt ??= seq
    return
  }

  const [step, open] = [outline.steps.at(-1), outline.open]
  if (!step || !open) return
  if (step.isOpen) {
    if (isSurfaceEvent(event) || type === 'request/header') open.retractedAt = undefined
    const wasAsking = open.isAsking
    addToStep(step, open, event, outline.refusedIds)
    if (wasAsking && !step.isSilent) step.contextWindow = outline.contextWindow
    if (wasAsking && !open.isAsking && outline.hasCompacted)
      [step.followsCompaction, outline.hasCompacted] = [true, false]
  }
  if (type === 'step/end') endStep(outline, seq)
  if (type === 'turn/end' && step.turn === data.turn) endTurn(outline, step, event)
}

function addRow(outline: Outline, row: PackedRow): void {
  const [step, open] = [outline.steps.at(-1), outline.open]
  if (!step?.isOpen || !open) return
  if (open.isAsking || wantsToken(step, open))
    for (const event of expandRow(row)) if (open.isAsking || wantsToken(step, open)) addEvent(outline, event)
  step.durationMs = Math.max(step.durationMs, lastTimeOf(row) - step.time)
}

/** Takes the next records of the log. */
export function extendOutline(outline: Outline, records: readonly StorageRecord[]): void {
  const counts = new Map(outline.typeCounts)
  for (const record of records) {
    const type = isPackedRow(record) ? 'assistant/chunk' : record.type
    counts.set(type, (counts.get(type) ?? 0) + seqAfter(record) - outline.next)
    if (isPackedRow(record)) addRow(outline, record)
    else addEvent(outline, record)
    outline.next = seqAfter(record)
  }
  outline.typeCounts.splice(0, Infinity, ...counts)
}
