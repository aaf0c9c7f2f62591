// What the model gave in each step. A page's stored chunks refer to it, so that its text is not stored once more.
import { BlockAssembler } from '../events/assembler.ts'
import { blocksOf } from '../events/content.ts'
import { isNewMessage } from '../events/event.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import { expandRow, isPackedRow, type StorageRecord } from '../events/packed-rows.ts'

interface StepOutput {
  /** The blocks of the step's message, once it has one. */
  blocks?: Fields[]
  /** Until then, its chunks. They are assembled only if someone asks. */
  chunks: StorageRecord[]
  assembled?: { readonly assembler: BlockAssembler; count: number }
  readonly results: Fields[]
  isReferredTo?: boolean
}

export const chunksIn = (record: StorageRecord): Fields[] =>
  (isPackedRow(record) ? expandRow(record) : [record]).map(({ data }) => fieldsOf(fieldsOf(data).chunk))

export class StepOutputs {
  /** By turn, and then by step. */
  readonly #turns = new Map<unknown, Map<unknown, StepOutput>>()

  /** Whether a stored chunk of a page's refers to a step that was cut off, and whose own chunks were not read. */
  get lacksChunks(): boolean {
    const steps = [...this.#turns.values()].flatMap((each) => [...each.values()])
    return steps.some(({ isReferredTo, blocks, chunks }) => isReferredTo && !blocks && chunks.length === 0)
  }

  noteReference(turn: unknown, step: unknown): void {
    this.#stepAt(turn, step).isReferredTo = true
  }

  add(record: StorageRecord): void {
    if (isPackedRow(record) || record.type === 'assistant/chunk') return void this.#stepOf(record).chunks.push(record)
    if (!isNewMessage(record) || record.type === 'user/message') return
    const step = this.#stepOf(record)
    const blocks = blocksOf(fieldsOf(record.data).message)
    if (record.type === 'tool/result') step.results.push(...blocks)
    else if (!step.blocks) Object.assign(step, { blocks, chunks: [], assembled: undefined })
  }

  stepsOf(turn: unknown): unknown[] {
    return [...(this.#turns.get(turn)?.keys() ?? [])]
  }

  /** The blocks of a step's message. For a step that has none, the blocks that its chunks make so far. */
  blocksAt(turn: unknown, stepNumber: unknown): readonly Fields[] {
    const step = this.#turns.get(turn)?.get(stepNumber)
    if (!step || step.blocks) return step?.blocks ?? []
    const assembled = (step.assembled ??= { assembler: new BlockAssembler(), count: 0 })
    for (const record of step.chunks.slice(assembled.count))
      for (const chunk of chunksIn(record)) assembled.assembler.add(chunk)
    assembled.count = step.chunks.length
    return assembled.assembler.blocks.map(fieldsOf)
  }

  resultAt(turn: unknown, step: unknown, callId: unknown): Fields | undefined {
    return this.#turns
      .get(turn)
      ?.get(step)
      ?.results.find(({ toolCallId }) => toolCallId === callId)
  }

  #stepOf({ data }: StorageRecord): StepOutput {
    const { turn, step } = fieldsOf(data)
    return this.#stepAt(turn, step)
  }

  #stepAt(turn: unknown, step: unknown): StepOutput {
    let steps = this.#turns.get(turn)
    if (!steps) this.#turns.set(turn, (steps = new Map()))
    let output = steps.get(step)
    if (!output) steps.set(step, (output = { chunks: [], results: [] }))
    return output
  }
}
