// The SDK's own reader takes a stream and copies the message at every chunk, which costs more than the rest of a load.
// This builds the same message from the same chunks, and a property test compares the two.
import { type Fields, fieldsOf, isObject } from '../../events/json.ts'
import type { UiChunk, UiMessage, UiPart } from './protocol.ts'

export type ToolPart = UiPart & { toolCallId: string; state: string }

/** As in JSON, where a key with no value is absent. */
function defined<Value extends object>(value: Value): Value {
  for (const key in value) if (value[key] === undefined) delete value[key]
  return value
}

export const isToolPart = (part: Fields): part is ToolPart => typeof part.toolCallId === 'string'

export const toolNameOf = (part: ToolPart): string =>
  part.type === 'dynamic-tool' ? String(part.toolName) : part.type.slice('tool-'.length)

/** Whether the page shows the call as still going on, or as waiting for the user. */
export const isPending = ({ state, preliminary, approval }: ToolPart): boolean =>
  state.startsWith('output-') ? preliminary === true : fieldsOf(approval).approved !== false

/** Objects merge at every level, and anything else is replaced, as in the SDK. Exporting uses this where the SDK is not installed. */
function merged(base: unknown, added: unknown): unknown {
  if (!isObject(base) || !isObject(added)) return added === undefined ? base : added
  const entries = Object.entries(added).filter(([key]) => !['__proto__', 'constructor', 'prototype'].includes(key))
  return { ...base, ...Object.fromEntries(entries.map(([key, value]) => [key, merged(base[key], value)])) }
}

const NO_OUTCOME = { output: undefined, errorText: undefined, preliminary: undefined, inputEncoding: undefined }

/** One assistant message, as a page has it after the chunks so far. A call's input is known only once it is whole. */
export class MessageBuilder {
  readonly parts: UiPart[] = []
  #metadata: unknown
  #otherFields: Fields = {}
  /** The text and reasoning parts that are still streaming, by kind and id. */
  readonly #open = new Map<string, UiPart>()

  get toolParts(): ToolPart[] {
    return this.parts.filter(isToolPart)
  }

  /** The parts after the last step began. */
  get lastStep(): UiPart[] {
    return this.parts.slice(this.parts.findLastIndex(({ type }) => type === 'step-start') + 1)
  }

  get stepCount(): number {
    return this.parts.filter(({ type }) => type === 'step-start').length
  }

  /** Some providers use an id again in a later step, so the newest step is searched first. */
  toolPart(callId: unknown): ToolPart | undefined {
    const isWanted = (part: UiPart): part is ToolPart => isToolPart(part) && part.toolCallId === callId
    return this.lastStep.find(isWanted) ?? this.parts.findLast(isWanted)
  }

  message(id: string): UiMessage {
    return defined({
      id,
      metadata: this.#metadata,
      role: 'assistant',
      ...this.#otherFields,
      parts: this.parts,
    } as UiMessage)
  }

  /** For a message that was imported whole. Later chunks may still add to it. */
  beginWith(parts: readonly UiPart[], { metadata, ...otherFields }: Fields): void {
    for (const part of parts) this.parts.push(part)
    this.#metadata = metadata
    this.#otherFields = otherFields
  }

  /** The chunks that leave nothing streaming or spinning in an answer that ends here. */
  closingChunks(errorText: string): UiChunk[] {
    const ends = [...this.#open].map(([key, { type }]): UiChunk => {
      const id = key.slice(type.length + 1)
      return type === 'text' ? { type: 'text-end', id } : { type: 'reasoning-end', id }
    })
    const failures = this.toolParts.filter(isPending).map((part): UiChunk => {
      const { toolCallId } = part
      return part.state === 'input-streaming'
        ? { type: 'tool-input-error', toolCallId, toolName: toolNameOf(part), input: {}, errorText }
        : { type: 'tool-output-error', toolCallId, errorText }
    })
    return [...ends, ...failures]
  }

  add(chunk: UiChunk): void {
    switch (chunk.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end':
        return this.#addProse(chunk)
      case 'tool-input-start':
      case 'tool-input-available':
      case 'tool-input-error':
        return this.#addInput(chunk)
      case 'tool-approval-request':
      case 'tool-approval-response':
        return this.#addApproval(chunk)
      case 'tool-output-available':
      case 'tool-output-error':
        return this.#addOutput(chunk)
      case 'tool-output-denied':
        return void Object.assign(this.toolPart(chunk.toolCallId) ?? {}, { state: 'output-denied' })
      case 'start-step':
        return void this.parts.push({ type: 'step-start' })
      case 'reset-step':
        this.#open.clear()
        this.parts.length -= this.lastStep.length
        return
      case 'start':
      case 'finish':
      case 'message-metadata':
        return this.#addMetadata(chunk.messageMetadata)
      case 'file':
      case 'reasoning-file':
      case 'source-url':
      case 'source-document':
      case 'custom':
        return void this.parts.push(defined({ ...chunk }))
      default:
        if ('data' in chunk && !chunk.transient) this.#addData(chunk)
    }
  }

  #addProse(chunk: UiChunk): void {
    const type = chunk.type.startsWith('text') ? 'text' : 'reasoning'
    const key = `${type} ${String(chunk.id)}`
    if (chunk.type.endsWith('start')) {
      const started = { type, ...(type === 'reasoning' && { id: chunk.id }), text: '', state: 'streaming' }
      this.#open.set(key, started)
      this.parts.push(started)
    }
    const part = this.#open.get(key)
    if (!part) return
    if (chunk.providerMetadata) part.providerMetadata = chunk.providerMetadata
    if ('delta' in chunk) part.text += String(chunk.delta)
    if (!chunk.type.endsWith('end')) return
    if (chunk.type === 'text-end' && chunk.citations) part.citations = chunk.citations
    part.state = 'done'
    this.#open.delete(key)
  }

  #addInput(chunk: UiChunk): void {
    const { toolCallId, toolName, dynamic, providerExecuted, toolMetadata, providerMetadata } = chunk
    const hasFailed = chunk.type === 'tool-input-error'
    const isSameCall = (part: UiPart): boolean =>
      part.toolCallId === toolCallId && (hasFailed || (part.type === 'dynamic-tool') === Boolean(dynamic))
    let part = this.lastStep.find(isSameCall)
    if (!part) this.parts.push((part = { type: dynamic ? 'dynamic-tool' : '', toolCallId }))
    Object.assign(
      part,
      NO_OUTCOME,
      part.type === 'dynamic-tool' ? { toolName } : { type: `tool-${String(toolName)}` },
      defined({ providerExecuted, toolMetadata, title: hasFailed ? undefined : chunk.title }),
      defined({ [hasFailed ? 'resultProviderMetadata' : 'callProviderMetadata']: providerMetadata }),
      chunk.type === 'tool-input-start'
        ? { state: 'input-streaming', input: undefined, inputEncoding: chunk.inputEncoding }
        : { state: 'input-available', input: chunk.input },
      hasFailed && { state: 'output-error', errorText: chunk.errorText },
    )
    defined(part)
  }

  #addApproval(chunk: UiChunk): void {
    if (chunk.type === 'tool-approval-request') {
      const { approvalId: id, approvalDescriptor: descriptor, inputSchemaInput, reason, isAutomatic, signature } = chunk
      const details = { descriptor, inputSchemaInput, requestReason: reason, isAutomatic: isAutomatic || undefined }
      const approval = defined({ id, ...details, signature })
      return void Object.assign(this.toolPart(chunk.toolCallId) ?? {}, { state: 'approval-requested', approval })
    }
    const { approvalId, approved, reason, providerExecuted, providerMetadata: callProviderMetadata } = chunk
    const part = this.toolParts.find(({ approval }) => fieldsOf(approval).id === approvalId)
    const approval = { ...fieldsOf(part?.approval), ...defined({ approved, reason }) }
    Object.assign(
      part ?? {},
      defined({ state: 'approval-responded', approval, providerExecuted, callProviderMetadata }),
    )
  }

  #addOutput(chunk: UiChunk): void {
    const { providerExecuted, toolMetadata, providerMetadata: resultProviderMetadata } = chunk
    const outcome =
      chunk.type === 'tool-output-error'
        ? { state: 'output-error', errorText: chunk.errorText }
        : { state: 'output-available', output: chunk.output, preliminary: chunk.preliminary }
    const details = defined({ providerExecuted, toolMetadata, resultProviderMetadata })
    defined(Object.assign(this.toolPart(chunk.toolCallId) ?? {}, NO_OUTCOME, outcome, details))
  }

  #addMetadata(metadata: unknown): void {
    if (metadata === undefined || metadata === null) return
    this.#metadata = merged(this.#metadata, metadata)
  }

  /** A data part with an id replaces the earlier one that has it. */
  #addData(chunk: UiChunk): void {
    const earlier = chunk.id !== undefined && this.parts.find(({ type, id }) => type === chunk.type && id === chunk.id)
    if (earlier) earlier.data = chunk.data
    else this.parts.push({ ...chunk })
  }
}
