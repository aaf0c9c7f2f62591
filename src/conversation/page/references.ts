// A page is mostly sent just what the model said. A stored chunk then has the key `at` in the place of that content:
// `[step, block, from, to]` for some text of the step's n-th text or reasoning block, and `[step]` for a call's input or output.
import { isDeepStrictEqual } from 'node:util'
import { type Fields, itemsOf } from '../../events/json.ts'
import { outputOf, parseInput } from '../blocks.ts'
import type { StepOutputs } from '../step-outputs.ts'
import type { UiChunk } from './protocol.ts'

/** A paced stream leaves the page behind the model. The chunks of a page that is further behind are stored whole. */
const STEPS_BEHIND = 8

const isProseDelta = ({ type }: UiChunk): boolean => type === 'text-delta' || type === 'reasoning-delta'

/** Empty blocks do not count, because the message of a stopped step leaves them out. */
const textsFor = ({ type: deltaType }: UiChunk, blocks: readonly Fields[]): string[] =>
  blocks.flatMap(({ type, text }) => (`${String(type)}-delta` === deltaType && text ? [String(text)] : []))

/** The key and the value that a step has for a chunk about one of its calls. */
function valueFor(chunk: UiChunk, output: StepOutputs, turn: unknown, step: unknown): [string, unknown] | undefined {
  const { type, toolCallId } = chunk
  const call = output.blocksAt(turn, step).find((block) => block.type === 'tool-call' && block.id === toolCallId)
  if (call && type === 'tool-input-available') return ['input', parseInput(call.arguments)]
  const result = call && type === 'tool-output-available' && output.resultAt(turn, step, toolCallId)
  return result ? ['output', outputOf(result)] : undefined
}

export const isReference = ({ type, at }: UiChunk): boolean => Array.isArray(at) && !type.startsWith('data-')

/** A stored chunk of this turn as the page was sent it. It is `undefined` if what it refers to has not been read. */
export function resolveReference(stored: UiChunk, output: StepOutputs, turn: unknown): UiChunk | undefined {
  if (!isReference(stored)) return stored
  const { at, ...chunk } = stored
  const [step, block, from, to] = itemsOf(at).map(Number)
  if (isProseDelta(chunk)) {
    const text = textsFor(chunk, output.blocksAt(turn, step))[block!]
    return text === undefined ? undefined : { ...chunk, delta: text.slice(from, to) }
  }
  const [key, value] = valueFor(chunk, output, turn, step) ?? []
  return key === undefined ? undefined : { ...chunk, [key]: value }
}

interface Place {
  readonly step: unknown
  readonly block: number
  offset: number
}

/** Puts references into the chunks of one turn. It compares the content, so a transform that changes any is safe. */
export class ReferenceWriter {
  readonly #output: StepOutputs
  readonly #turn: number
  /** For each part that is streaming, where its next text is expected. `null` once it has differed from the model's. */
  readonly #places = new Map<string, Place | null>()
  readonly #takenBlocks = new Set<string>()

  constructor(output: StepOutputs, turn: number) {
    this.#output = output
    this.#turn = turn
  }

  toStore(chunk: UiChunk): UiChunk {
    const { type, id, toolCallId } = chunk
    if (type.endsWith('-start')) this.#places.delete(`${type.replace('-start', '-delta')} ${String(id)}`)
    if (isProseDelta(chunk)) return this.#delta(chunk)
    if (toolCallId === undefined) return chunk
    for (const step of this.#output.stepsOf(this.#turn).slice(-STEPS_BEHIND).reverse()) {
      const [key, value] = valueFor(chunk, this.#output, this.#turn, step) ?? []
      if (key !== undefined && isDeepStrictEqual(chunk[key], value)) return { ...chunk, [key]: undefined, at: [step] }
    }
    return chunk
  }

  #delta(chunk: UiChunk): UiChunk {
    const [part, delta] = [`${chunk.type} ${String(chunk.id)}`, String(chunk.delta)]
    if (!delta) return chunk
    const place = this.#places.has(part) ? this.#places.get(part) : this.#firstFreeBlock(chunk, delta)
    const text = place && textsFor(chunk, this.#output.blocksAt(this.#turn, place.step))[place.block]
    const isSame = place && text?.startsWith(delta, place.offset)
    this.#places.set(part, isSame ? place : null)
    return isSame
      ? { ...chunk, delta: '', at: [place.step, place.block, place.offset, (place.offset += delta.length)] }
      : chunk
  }

  #firstFreeBlock(chunk: UiChunk, start: string): Place | undefined {
    for (const step of this.#output.stepsOf(this.#turn).slice(-STEPS_BEHIND))
      for (const [block, text] of textsFor(chunk, this.#output.blocksAt(this.#turn, step)).entries()) {
        const key = [chunk.type, step, block].join()
        if (this.#takenBlocks.has(key) || !text.startsWith(start)) continue
        this.#takenBlocks.add(key)
        return { step, block, offset: 0 }
      }
    return undefined
  }
}
