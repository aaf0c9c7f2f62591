// What a page is shown of a turn whose stream was not recorded, such as one of `chat.generateText`.
import type { UIMessageChunk } from 'ai'
import { blocksOf, textOf } from '../../events/content.ts'
import { type Envelope, isNewMessage, isSurfaceEvent } from '../../events/event.ts'
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import { APPROVALS, APPROVAL_EVENT } from '../../events/vocabulary.ts'
import type { SessionFiles } from '../../recorder/model-call.ts'
import { TOOL_NOT_STARTED, TOOL_OUTCOME_UNKNOWN } from '../../session/closers.ts'
import { fileIn, urlOf } from '../../formats/stored-file.ts'
import { Files } from '../../formats/ai-sdk-files.ts'
import { keptPart, parseInput, toOutput } from '../../integrations/ai-sdk/from-blocks.ts'
import { MASKED_ERROR } from './events.ts'
import type { MessageBuilder } from './message-builder.ts'

/** What `load` and `reconnect` show of answers that `respond` did not make. Of its own, they show what was streamed. */
export interface RevealOptions {
  /** Default: true, unless the result's own `toUIMessageStream` was told otherwise. */
  readonly sendReasoning?: boolean
  /** Whether the text of a tool's error is masked. Default: true. */
  readonly redactToolErrors?: boolean
}

/** The file in a block, as a page can show it. */
export async function uiFile(block: Fields, blobs: Pick<SessionFiles, 'get'>): Promise<Fields | undefined> {
  const file = await fileIn(block, blobs)
  if (!file) return undefined
  const { mediaType, filename } = file
  return { type: 'file', mediaType, url: urlOf(file), ...(filename !== undefined && { filename }) }
}

/** Turns the events of one answer, which may span turns, into the chunks of one UI message. */
export class DerivedChunks {
  /** The kinds of part that the answer's live stream left out. */
  hidden: readonly unknown[] = []
  readonly #blobs: Pick<SessionFiles, 'get'>
  readonly #shown: MessageBuilder
  readonly #options: RevealOptions
  /** The ids of the blocks that have been streamed in this step. */
  readonly #streamed = new Set<string>()
  #hasEmptyStep = false

  /** The caller adds the chunks of each event to `shown`. */
  constructor(blobs: Pick<SessionFiles, 'get'>, shown: MessageBuilder, options: RevealOptions) {
    this.#blobs = blobs
    this.#shown = shown
    this.#options = options
  }

  async chunksOf(event: Envelope): Promise<UIMessageChunk[]> {
    return (await this.#chunksOf(event)) as UIMessageChunk[]
  }

  /** For the payload of a `tool/result`. */
  async resultChunks(data: unknown): Promise<UIMessageChunk[]> {
    const { message, error } = fieldsOf(data)
    return (await this.#result(blocksOf(message)[0] ?? {}, fieldsOf(error).code)) as UIMessageChunk[]
  }

  async #chunksOf(event: Envelope): Promise<Fields[]> {
    const { type, seq } = event
    const data = fieldsOf(event.data)
    if (isSurfaceEvent(event) && !isNewMessage(event)) return []
    switch (type) {
      case 'assistant/chunk':
        return this.#delta(fieldsOf(data.chunk))
      case 'assistant/message':
        return this.#answer(blocksOf(data.message), seq)
      case 'tool/result':
        return this.resultChunks(data)
      case APPROVALS:
        return itemsOf(data.parts)
          .map(fieldsOf)
          .filter((part) => part.approvalId && this.#shown.toolPart(part.toolCallId))
      case APPROVAL_EVENT: {
        const approvalId = fieldsOf(this.#shown.toolPart(data.callId)?.approval).id
        return approvalId
          ? [{ type: 'tool-approval-response', approvalId, approved: data.approved, reason: data.reason }]
          : []
      }
      case 'step/end':
        this.#hasEmptyStep ||= this.#streamed.size > 0
        return this.#takeBack()
      default:
        return []
    }
  }

  #hides(kind: unknown): boolean {
    return this.hidden.includes(kind) || (kind === 'reasoning' && this.#options.sendReasoning === false)
  }

  /** A page cannot be made to drop a step, so one whose parts were taken back is used for the next. */
  #beginStep(): Fields[] {
    const chunks = this.#hasEmptyStep ? [] : [{ type: 'start-step' }]
    this.#hasEmptyStep = false
    return chunks
  }

  #delta({ type, index, text }: Fields): Fields[] {
    if (type !== 'text-delta' && type !== 'reasoning-delta') return []
    const kind = type.slice(0, -'-delta'.length)
    if (this.#hides(kind)) return []
    const id = `${kind}-${String(index)}`
    const opening = this.#streamed.size === 0 ? this.#beginStep() : []
    const start = this.#streamed.has(id) ? [] : [{ type: `${kind}-start`, id }]
    this.#streamed.add(id)
    return [...opening, ...start, { type, id, delta: text }]
  }

  /** What was streamed gives way to the whole answer, or to nothing if the step failed. */
  #takeBack(): Fields[] {
    const hadStreamed = this.#streamed.size > 0
    this.#streamed.clear()
    return hadStreamed ? [{ type: 'reset-step' }] : []
  }

  async #answer(blocks: Fields[], seq: number): Promise<Fields[]> {
    const reset = this.#takeBack()
    const chunks: Fields[] = []
    for (const [index, block] of blocks.entries()) chunks.push(...(await this.#block(block, `${seq}-${index}`, chunks)))
    return chunks.length === 0
      ? reset
      : [...(reset.length > 0 ? reset : this.#beginStep()), ...chunks, { type: 'finish-step' }]
  }

  async #block(block: Fields, id: string, earlier: readonly Fields[]): Promise<Fields[]> {
    const part = keptPart(block) ?? block
    const { type, text: delta, toolCallId = block.id, providerExecuted, providerOptions: providerMetadata } = part
    if (this.#hides(type)) return []
    if (type === 'text' || type === 'reasoning')
      return [
        { type: `${type}-start`, id },
        { type: `${type}-delta`, id, delta },
        { type: `${type}-end`, id, providerMetadata, citations: part.citations },
      ]
    if (type === 'tool-call') {
      const input = parseInput(part.input ?? part.arguments)
      const toolName = part.toolName ?? part.name
      return [{ type: 'tool-input-available', toolCallId, toolName, input, providerExecuted, dynamic: part.dynamic }]
    }
    if (
      type === 'tool-result' &&
      (this.#shown.toolPart(toolCallId) || earlier.some((each) => each.toolCallId === toolCallId))
    ) {
      const outcome = part.isError
        ? { type: 'tool-output-error', errorText: JSON.stringify(part.result) }
        : { type: 'tool-output-available', output: part.result }
      return [{ ...outcome, toolCallId, providerExecuted: true }]
    }
    if (type === 'source') {
      const { id: sourceId, sourceType, url, title, mediaType, filename } = part
      return [{ type: `source-${String(sourceType)}`, sourceId, url, title, mediaType, filename }]
    }
    const file = type === 'file' && (await uiFile(block, this.#blobs))
    return file ? [file] : []
  }

  async #result(result: Fields, errorCode: unknown): Promise<Fields[]> {
    const { toolCallId } = result
    if (!this.#shown.toolPart(toolCallId)) return []
    const isRich = blocksOf(result).some(({ type }) => type !== 'text')
    const { type, value } = isRich
      ? { type: 'text', value: textOf(result) }
      : await toOutput(result, new Files(this.#blobs))
    // The text of a missing result is turnlog's own, and holds nothing of the tool's.
    const isSafe =
      this.#options.redactToolErrors === false || errorCode === TOOL_OUTCOME_UNKNOWN || errorCode === TOOL_NOT_STARTED
    if (type === 'execution-denied') return [{ type: 'tool-output-denied', toolCallId }]
    return [
      result.isError
        ? {
            type: 'tool-output-error',
            toolCallId,
            errorText: isSafe ? textOf(result) : MASKED_ERROR,
          }
        : { type: 'tool-output-available', toolCallId, output: value },
    ]
  }
}
