// The chunks that a page is shown for the model's own events, in a turn whose stream was not recorded.
import { blocksOf, textOf } from '../../events/content.ts'
import type { SurfaceEvent } from '../../events/event.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import { TOOL_OUTCOME_UNKNOWN } from '../../session/closers.ts'
import { messageIn } from '../../session/surface.ts'
import { fileReferenceIn, keptPart, outputKindOf, outputOf, parseInput } from '../blocks.ts'
import { type Call, errorCodeOf, saysNotStarted } from '../calls.ts'
import { MASKED_ERROR, NOT_RUN, type UiChunk, type UiPart } from './protocol.ts'

/** What `load` and `reconnect` show of answers that `respond` did not make. Of its own, they show what was streamed. */
export interface RevealOptions {
  /** Default: true, unless the result's own `toUIMessageStream` was told otherwise. */
  readonly sendReasoning?: boolean
  /** Whether the text of a tool's error is masked. Default: true. */
  readonly redactToolErrors?: boolean
}

/** The file in a block, as a part. Stored bytes are only named here, and `withLoadedFile` puts them in the URL. */
export function filePartOf(block: Fields): UiPart | undefined {
  const file = fileReferenceIn(block)
  if (!file) return undefined
  const { mediaType, filename, hash } = file
  const url = hash ? { $base64: { $blob: hash }, prefix: `data:${mediaType};base64,` } : file.url
  if (!hash && !URL.canParse(String(url))) return undefined
  return { type: 'file', mediaType, url, ...(filename !== undefined && { filename }) }
}

export function blockChunks(block: Fields, id: string): UiChunk[] {
  const part = keptPart(block) ?? block
  const { type, text: delta, toolCallId = block.id, providerExecuted, providerOptions: providerMetadata } = part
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
  if (type === 'tool-result') {
    const outcome = part.isError
      ? { type: 'tool-output-error', errorText: JSON.stringify(part.result) }
      : { type: 'tool-output-available', output: part.result }
    return [{ ...outcome, toolCallId, providerExecuted: true }]
  }
  if (type === 'source') {
    const { id: sourceId, sourceType, url, title, mediaType, filename } = part
    return [{ type: `source-${String(sourceType)}`, sourceId, url, title, mediaType, filename }]
  }
  if (type === 'openai-agents/refusal') return blockChunks({ type: 'text', text: fieldsOf(block.part).refusal }, id)
  const file = type === 'file' && filePartOf(block)
  return file ? [file] : []
}

export function resultChunk(event: SurfaceEvent, call: Call | undefined, options: RevealOptions): UiChunk {
  const [result = {}] = blocksOf(messageIn(event))
  const { toolCallId } = result
  const isDenied = outputKindOf(result) === 'execution-denied' || (call?.request && call.verdict?.approved === false)
  if (isDenied) return { type: 'tool-output-denied', toolCallId }
  if (!result.isError) return { type: 'tool-output-available', toolCallId, output: outputOf(result) }
  // The text of a missing result is turnlog's own, and holds nothing of the tool's.
  const isSafe =
    options.redactToolErrors === false || errorCodeOf(event) === TOOL_OUTCOME_UNKNOWN || saysNotStarted(event)
  return { type: 'tool-output-error', toolCallId, errorText: isSafe ? textOf(result) : MASKED_ERROR }
}

/** A request for approval that was never answered ends as a denial, which is the SDK's state for a call that did not run. */
export const passedOverChunks = (toolCallId: unknown, approvalId: unknown): UiChunk[] => [
  { type: 'tool-approval-response', approvalId, approved: false, reason: NOT_RUN },
  { type: 'tool-output-denied', toolCallId },
]
