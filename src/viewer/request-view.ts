// What the model was given at one step, and how that differs from the step before.
import { asText } from '../events/content.ts'
import { isAppendSurfaceEvent, isSurfaceEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import type { RequestSettings, RequestView } from './api.ts'
import type { Outline } from './outline.ts'
import type { Outlines } from './outlines.ts'
import { type SentMessage, type SentRequest, sentRequest } from './sent-request.ts'
import type { WatchedLog } from './watched-log.ts'

/** A step by its number from 1, or by an event. With neither, the request that would come next. */
export interface StepChoice {
  readonly step?: number
  readonly at?: number
}

export interface Request extends SentRequest {
  readonly outline: Outline
  readonly index: number
  readonly earlier: SentRequest
  /** For each message, whether the request before lacked it. */
  readonly areNew: readonly boolean[]
}

/** What a model reads is shown in the first request that has it, and what it writes with the request that led to it. */
async function isInput(log: WatchedLog, seq: number): Promise<boolean> {
  const event = await log.event(seq).catch(() => undefined)
  if (!event || (event.type === 'assistant/message' && isAppendSurfaceEvent(event))) return false
  return isSurfaceEvent(event) || event.type.startsWith('compaction/')
}

async function stepFor(log: WatchedLog, outlines: Outlines, { step, at }: StepChoice): Promise<[Outline, number]> {
  if (step !== undefined || at === undefined)
    return [await outlines.ready(log, ({ steps }) => steps.length > (step ?? Infinity)), (step ?? Infinity) - 1]
  const isLater = ({ isSilent, askedAt = Infinity }: Outline['steps'][number]): boolean => !isSilent && askedAt > at
  const outline = await outlines.ready(log, ({ steps }) => steps.slice(-4, -1).some(isLater))
  const { steps } = outline
  if (!(await isInput(log, at))) return [outline, steps.findLastIndex(({ seq }) => seq <= at)]
  const first = steps.findIndex(isLater)
  return [outline, first < 0 ? Infinity : first]
}

/** A message that is only in a request gets a new id each time. */
const identityOf = ({ event, message }: SentMessage): unknown => event?.seq ?? JSON.stringify(message.content)

export async function requestAt(log: WatchedLog, outlines: Outlines, choice: StepChoice): Promise<Request> {
  const [outline, chosen] = await stepFor(log, outlines, choice)
  const index = Math.max(0, Math.min(chosen, outline.steps.length))
  const earlierIndex = outline.steps.findLastIndex(({ isSilent }, place) => place < index && !isSilent)
  const [earlier, request] = [await sentRequest(log, outline, earlierIndex), await sentRequest(log, outline, index)]
  const known = new Set(earlier.messages.map(identityOf))
  return { ...request, outline, index, earlier, areNew: request.messages.map((each) => !known.has(identityOf(each))) }
}

function settingsOf({ header }: SentRequest): RequestSettings | undefined {
  if (!header) return undefined
  const { config, settings, system, tools = [] } = header
  const toTool = (tool: unknown): RequestSettings['tools'][number] => {
    const { name = tool, description, parameters } = fieldsOf(tool)
    return {
      name: asText(name),
      description: asText(description),
      parameters: JSON.stringify(parameters, null, 2) ?? '',
    }
  }
  return { config: { ...config, ...settings }, system: asText(system), tools: [tools].flat().map(toTool) }
}

export async function requestView(log: WatchedLog, outlines: Outlines, choice: StepChoice): Promise<RequestView> {
  const request = await requestAt(log, outlines, choice)
  const { outline, index, earlier, messages, areNew, leftOut } = request
  const [settings, earlierSettings] = [settingsOf(request), settingsOf(earlier)]
  const present = new Set(messages.map(identityOf))
  const { askedAt = Infinity } = outline.steps[index] ?? {}
  const lastReplacement = outline.links.nodes.findLast(([seq, place]) => seq !== place && seq < askedAt)?.[0]
  return {
    number: index + 1,
    stepCount: outline.next < log.length ? undefined : outline.steps.length,
    step: outline.steps[index],
    settings,
    earlierSettings:
      settings && JSON.stringify(settings) !== JSON.stringify(earlierSettings) ? earlierSettings : undefined,
    messageCount: messages.length,
    addedCount: areNew.filter(Boolean).length,
    firstAdded: areNew.includes(true) ? areNew.indexOf(true) : messages.length,
    removed: earlier.messages.flatMap(({ event }) => (event && !present.has(event.seq) ? event.seq : [])),
    leftOut,
    generation: [
      lastReplacement,
      leftOut.length,
      messages.flatMap(({ remark }, place) => (remark ? place : [])),
    ].join(),
  }
}
