// The shape of a log without its text: its steps, and which events the model saw at each. It is plain JSON.
import { asText } from '../events/content.ts'
import { isReplacementSurfaceEvent, isSurfaceEvent, type SessionEvent } from '../events/event.ts'
import { fieldsOf, isInt } from '../events/json.ts'
import { isPackedRow, lastTimeOf, type PackedRow, seqAfter, type StorageRecord } from '../events/packed-rows.ts'
import { statsUnit } from '../projections/stats-unit.ts'
import { isToolError } from '../projections/wording.ts'
import { addLinks, type EventLinks, noLinks } from '../query/event-links.ts'
import { deriveEventMessage, messageIn } from '../session/surface.ts'
import type { Step } from './api.ts'
import { isCompaction } from './entries.ts'

/** Raise it when the shape or the meaning changes. */
export const OUTLINE_VERSION = 1
const LONGEST_NAME = 100

export interface Outline {
  /** The first event that it does not cover. */
  next: number
  readonly steps: Step[]
  readonly links: EventLinks
  /** Surface events that give the model no message. */
  readonly silentSeqs: number[]
  readonly headerSeqs: number[]
  readonly typeCounts: [type: string, count: number][]
  contextWindow?: number
  hasCompacted?: boolean
  /** The step that has not ended: its statistics, and whether its next chunk begins a request's answer. */
  open?: { stats: ReturnType<typeof statsUnit.init>; isAsking: boolean }
}

export const emptyOutline = (): Outline => ({
  next: 0,
  steps: [],
  links: noLinks(),
  silentSeqs: [],
  headerSeqs: [],
  typeCounts: [],
})

const numberIn = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined)

function endStep(outline: Outline, seq: number): void {
  const step = outline.steps.at(-1)!
  step.askedAt ??= seq
  step.isOpen = outline.open = undefined
}

function startStep(outline: Outline, { seq, time, data }: SessionEvent): void {
  const { turn, step } = fieldsOf(data)
  if (outline.open) endStep(outline, seq)
  const numbers = { turn: isInt(turn) ? turn : 0, step: isInt(step) ? step : 0 }
  const figures = { durationMs: 0, modelMs: 0, toolMs: 0, tools: [], failedTools: 0, retries: 0 }
  outline.steps.push({ seq, time, ...numbers, ...figures, contextWindow: outline.contextWindow, isOpen: true })
  outline.open = { stats: statsUnit.init(), isAsking: true }
}

/** A step that is tried again shows its last request, which is the one that its answer is to. */
function noteRequest(outline: Outline, seq: number): void {
  if (!outline.open!.isAsking) return
  const step = outline.steps.at(-1)!
  step.askedAt = seq
  step.contextWindow = outline.contextWindow
  step.followsCompaction ||= outline.hasCompacted
  outline.open!.isAsking = outline.hasCompacted = false
}

function noteTimes(outline: Outline, time: number): void {
  const step = outline.steps.at(-1)!
  const { llmMs, toolMs, ttftMs, ttftSteps } = outline.open!.stats.stats
  step.durationMs = Math.max(step.durationMs, time - step.time)
  step.modelMs = llmMs
  step.toolMs = toolMs
  if (ttftSteps > 0) step.firstTokenMs = ttftMs
}

function addToStep(outline: Outline, event: SessionEvent): void {
  const [open, step] = [outline.open!, outline.steps.at(-1)!]
  const data = fieldsOf(event.data)
  if (isReplacementSurfaceEvent(event)) return
  if (statsUnit.types!.includes(event.type)) open.stats = statsUnit.apply(open.stats, event)
  noteTimes(outline, event.time)
  switch (event.type) {
    case 'assistant/chunk':
      noteRequest(outline, event.seq)
      open.isAsking = 'failure' in fieldsOf(fieldsOf(data.chunk).reason)
      return
    case 'assistant/message': {
      noteRequest(outline, event.seq)
      const { inputTokens, cacheReadTokens, cacheWriteTokens } = fieldsOf(data.usage)
      const input = numberIn(inputTokens)
      if (input !== undefined)
        step.contextTokens = input + (numberIn(cacheReadTokens) ?? 0) + (numberIn(cacheWriteTokens) ?? 0)
      return
    }
    case 'llm/retry':
      step.retries++
      open.isAsking = true
      return
    case 'tool/call':
      step.askedAt ??= event.seq
      step.tools.push(asText(data.name).slice(0, LONGEST_NAME))
      return
    case 'tool/result':
      if (isToolError(event.data.message)) step.failedTools++
      return
    case 'step/end':
    case 'turn/end':
      endStep(outline, event.seq)
  }
}

function addEvent(outline: Outline, event: SessionEvent): void {
  const { type, seq } = event
  const data = fieldsOf(event.data)
  addLinks(outline.links, event)
  if (type === 'step/start') startStep(outline, event)
  else if (type === 'request/header') outline.headerSeqs.push(seq)
  else if (type === 'request/context') outline.contextWindow = numberIn(data.contextWindow)
  else if (isSurfaceEvent(event)) {
    if (!deriveEventMessage(event)) outline.silentSeqs.push(seq)
    if (isReplacementSurfaceEvent(event) && isCompaction(messageIn(event))) outline.hasCompacted = true
  }
  if (outline.open) addToStep(outline, event)

  const last = outline.steps.at(-1)
  const { kind } = fieldsOf(data.reason)
  if (type === 'turn/end' && last && last.turn === data.turn && kind !== 'completed')
    last.ending = asText(kind).slice(0, LONGEST_NAME)
}

function addRow(outline: Outline, row: PackedRow): void {
  const { open } = outline
  if (!open) return
  noteRequest(outline, row.seq0)
  open.stats = statsUnit.applyRow!(open.stats, row)
  noteTimes(outline, lastTimeOf(row))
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
