// What the model was given at one step, and how that differs from the step before.
import { asText } from '../events/content.ts'
import { isSurfaceEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { surfaceAfter } from '../query/event-links.ts'
import { headerEquals, headerIn } from '../session/request-header.ts'
import type { RequestHeader } from '../events/shapes.ts'
import type { RequestSettings, RequestView } from './api.ts'
import type { Outline } from './outline.ts'
import type { Outlines } from './outlines.ts'
import type { WatchedLog } from './watched-log.ts'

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

export async function requestAt(log: WatchedLog, outlines: Outlines, { step, at }: StepChoice): Promise<Request> {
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
