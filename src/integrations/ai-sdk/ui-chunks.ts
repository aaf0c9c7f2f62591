import type { UIMessageChunk } from 'ai'
import { blocksOf, textOf } from '../../events/content.ts'
import type { Envelope } from '../../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import type { Files } from './files.ts'
import { keptPart, parseInput, toOutput } from './from-blocks.ts'
import { APPROVALS } from './waiting.ts'

export const isPrompt = ({ type, data, surfaceOp }: Envelope): boolean =>
  type === 'user/message' && surfaceOp === 'append' && fieldsOf(fieldsOf(data).source).kind === 'user'

/** Of the answer that begins at a seq. */
export const answerId = (from: number): string => `answer-${from}`

/** A file as a page can show it, or the text that stands for it. */
export async function uiFile(part: Fields, files: Files): Promise<Fields | undefined> {
  const { data: given, mediaType, filename } = await files.load(part)
  const { data, url } = fieldsOf(given)
  const link = Buffer.isBuffer(data) ? `data:${String(mediaType)};base64,${data.toString('base64')}` : url
  return link ? { type: 'file', mediaType, url: String(link), ...(filename !== undefined && { filename }) } : undefined
}

/** Turns the events of one answer, which may span turns, into the chunks of one UI message. */
export class UiChunker {
  readonly #files: Files
  readonly #calls = new Set<unknown>()
  /** The kinds of the blocks that have been streamed in this step, by their ids. */
  readonly #streamed = new Map<string, string>()

  constructor(files: Files) {
    this.#files = files
  }

  async chunksOf(event: Envelope): Promise<UIMessageChunk[]> {
    return (await this.#chunksOf(event)) as UIMessageChunk[]
  }

  async #chunksOf({ type, data: given, seq, surfaceOp }: Envelope): Promise<Fields[]> {
    const data = fieldsOf(given)
    if (typeof surfaceOp === 'object') return []
    switch (type) {
      case 'assistant/chunk':
        return this.#delta(fieldsOf(data.chunk))
      case 'assistant/message':
        return this.#answer(blocksOf(data.message), seq)
      case 'tool/result':
        return this.#result(blocksOf(data.message)[0] ?? {})
      case APPROVALS:
        return itemsOf(data.parts)
          .map(fieldsOf)
          .filter((part) => part.approvalId && this.#calls.has(part.toolCallId))
      case 'step/end':
        return this.#takeBack()
      default:
        return []
    }
  }

  #delta({ type, index, text }: Fields): Fields[] {
    if (type !== 'text-delta' && type !== 'reasoning-delta') return []
    const kind = type.slice(0, -'-delta'.length)
    const id = `${kind}-${String(index)}`
    const opening = this.#streamed.size === 0 ? [{ type: 'start-step' }] : []
    const start = this.#streamed.has(id) ? [] : [{ type: `${kind}-start`, id }]
    this.#streamed.set(id, kind)
    return [...opening, ...start, { type, id, delta: text }]
  }

  /** What was streamed gives way to the whole answer, or to nothing if the step failed. */
  #takeBack(): Fields[] {
    const hadStreamed = this.#streamed.size > 0
    this.#streamed.clear()
    return hadStreamed ? [{ type: 'reset-step' }] : []
  }

  async #answer(blocks: Fields[], seq: number): Promise<Fields[]> {
    const [opening = { type: 'start-step' }] = this.#takeBack()
    const chunks = [opening]
    for (const [index, block] of blocks.entries()) chunks.push(...(await this.#block(block, `${seq}-${index}`)))
    return [...chunks, { type: 'finish-step' }]
  }

  async #block(block: Fields, id: string): Promise<Fields[]> {
    const part = keptPart(block) ?? block
    const { type, text: delta, toolCallId = block.id, providerExecuted, providerOptions: providerMetadata } = part
    if (type === 'text' || type === 'reasoning')
      return [
        { type: `${type}-start`, id },
        { type: `${type}-delta`, id, delta },
        { type: `${type}-end`, id, providerMetadata, citations: part.citations },
      ]
    if (type === 'tool-call') {
      this.#calls.add(toolCallId)
      const input = parseInput(part.input ?? part.arguments)
      return [
        { type: 'tool-input-available', toolCallId, toolName: part.toolName ?? part.name, input, providerExecuted },
      ]
    }
    if (type === 'tool-result' && this.#calls.has(toolCallId)) {
      const outcome = part.isError
        ? { type: 'tool-output-error', errorText: JSON.stringify(part.result) }
        : { type: 'tool-output-available', output: part.result }
      return [{ ...outcome, toolCallId, providerExecuted: true }]
    }
    if (type === 'source') {
      const { id: sourceId, sourceType, url, title, mediaType, filename } = part
      return [{ type: `source-${String(sourceType)}`, sourceId, url, title, mediaType, filename }]
    }
    const file = type === 'file' && (await uiFile(part, this.#files))
    return file ? [file] : []
  }

  async #result(result: Fields): Promise<Fields[]> {
    const { toolCallId } = result
    if (!this.#calls.has(toolCallId)) return []
    const isRich = blocksOf(result).some(({ type }) => type !== 'text')
    const { type, value } = isRich ? { type: 'text', value: textOf(result) } : await toOutput(result, this.#files)
    if (type === 'execution-denied') return [{ type: 'tool-output-denied', toolCallId }]
    return [
      result.isError
        ? { type: 'tool-output-error', toolCallId, errorText: textOf(result) }
        : { type: 'tool-output-available', toolCallId, output: value },
    ]
  }
}
