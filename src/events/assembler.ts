import { type Fields, fieldsOf, isObject } from './json.ts'
import type { ContentBlock } from './shapes.ts'

const textIn = (value: unknown): string => (typeof value === 'string' ? value : '')

/** Builds a message's blocks from its stream. It takes stored chunks too, so it passes over any odd one. */
export class BlockAssembler {
  readonly #blocks = new Map<unknown, Fields>()

  add(given: unknown): void {
    const chunk = fieldsOf(given)
    const { type, index } = chunk
    if (type === 'block-end' && isObject(chunk.block)) this.#blocks.set(index, { ...chunk.block })
    else if (type === 'text-delta') this.#extend(index, 'text', 'text', chunk.text)
    else if (type === 'reasoning-delta') this.#extend(index, 'reasoning', 'text', chunk.text)
    else if (type === 'tool-call-delta') {
      const call = this.#extend(index, 'tool-call', 'arguments', chunk.argumentsDelta)
      call.id ||= textIn(chunk.id)
      call.name ||= textIn(chunk.name)
    }
  }

  /** In the order they began. */
  get blocks(): ContentBlock[] {
    return [...this.#blocks.values()] as unknown as ContentBlock[]
  }

  /** The text and reasoning. A tool call that was cut off must never be run, or shown to the model as made. */
  get prose(): ContentBlock[] {
    return this.blocks.filter((block) => (block.type === 'text' || block.type === 'reasoning') && block.text)
  }

  /** Whether the deltas at this index have made just the text of this block. */
  hasText(index: unknown, block: unknown): boolean {
    const [made, { type, text }] = [this.#blocks.get(index), fieldsOf(block)]
    return made?.text !== undefined && made.type === type && made.text === text
  }

  #extend(index: unknown, type: string, key: string, piece: unknown): Fields {
    let block = this.#blocks.get(index)
    if (block?.type !== type) {
      // A stream that uses one index for several kinds of block still loses none of them.
      if (block) this.#reindex(index)
      block = type === 'tool-call' ? { type, id: '', name: '' } : { type }
      this.#blocks.set(index, block)
    }
    block[key] = textIn(block[key]) + textIn(piece)
    return block
  }

  #reindex(index: unknown): void {
    const entries = [...this.#blocks]
    this.#blocks.clear()
    for (const [key, block] of entries) this.#blocks.set(key === index ? Symbol() : key, block)
  }
}
