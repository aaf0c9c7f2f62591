// What an SDK model gives, as the log's chunks.
import type { wrapLanguageModel } from 'ai'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { StreamChunk } from '../../events/shapes.ts'
import { toBlock } from '../../formats/ai-sdk-blocks.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import { asBlock } from '../../formats/blocks.ts'
import { unusedCallId } from '../../recorder/model-call.ts'
import { toUsage } from './to-blocks.ts'

export type SdkModel = ReturnType<typeof wrapLanguageModel>
export type CallOptions = Parameters<SdkModel['doStream']>[0]
export type StreamResult = Awaited<ReturnType<SdkModel['doStream']>>
export type StreamPart = StreamResult['stream'] extends ReadableStream<infer Part> ? Part : never

const WHOLE_PARTS = new Set([
  'tool-call',
  'tool-result',
  'tool-approval-request',
  'file',
  'reasoning-file',
  'source',
  'custom',
])

export const finishOf = (reason: string): string => (reason === 'length' ? 'max-tokens' : reason)

/** Done before the SDK sees a call, so that it and the log agree on the id. */
export function withUsableId<Part extends { type: string }>(part: Part, taken: Set<string>): Part {
  const { type, providerExecuted, toolCallId } = fieldsOf(part)
  if (type !== 'tool-call' || providerExecuted) return part
  return { ...part, toolCallId: unusedCallId(toolCallId as string, taken) }
}

/** A call of a provider's custom tool has free text for its input, which must go back as it came. */
export function markedIfText<Part extends { type: string }>(part: Part, { tools = [] }: CallOptions): Part {
  const isCustom =
    part.type === 'tool-call' &&
    tools.some(
      (tool) => tool.type === 'provider' && tool.id.endsWith('.custom') && tool.name === fieldsOf(part).toolName,
    )
  return isCustom ? { ...part, takesText: true } : part
}

/** Turns the parts of one stream into chunks. */
class Chunker {
  readonly #files: Files
  readonly #open = new Map<string, { index: number; block: Fields }>()
  #count = 0

  constructor(files: Files) {
    this.#files = files
  }

  async whole(part: StreamPart): Promise<StreamChunk> {
    return { type: 'block-end', index: this.#count++, block: await toBlock(part, this.#files) }
  }

  /** Text and reasoning. A signature may come with any of a block's parts, and the last one counts. */
  prose(part: StreamPart): StreamChunk | undefined {
    const [, type, stage] = /^(text|reasoning)-(start|delta|end)$/.exec(part.type) ?? []
    if (!type) return undefined
    const { id, delta, providerMetadata, citations } = fieldsOf(part)
    const key = `${type} ${String(id)}`
    if (!this.#open.has(key)) this.#open.set(key, { index: this.#count++, block: { type, text: '' } })
    const { index, block } = this.#open.get(key)!
    if (providerMetadata) block.providerOptions = providerMetadata
    if (stage === 'start') return undefined
    if (stage === 'delta') {
      block.text += delta as string
      return delta ? { type: `${type}-delta` as 'text-delta', index, text: delta as string } : undefined
    }
    this.#open.delete(key)
    return { type: 'block-end', index, block: asBlock({ ...block, citations }) }
  }
}

export type Finish = Extract<StreamPart, { type: 'finish' }>

/** A model's stream as chunks. Each part goes to `pass` once its chunk has been taken. It throws if the answer is not whole. */
export async function* chunksOf(
  reader: ReadableStreamDefaultReader<StreamPart>,
  options: CallOptions,
  files: Files,
  pass: (part: StreamPart) => void = () => {},
): AsyncGenerator<StreamChunk> {
  const chunker = new Chunker(files)
  const ids = new Set<string>()
  let finish: Finish | undefined
  let reported: { error: unknown } | undefined
  for (let next; !(next = await reader.read()).done;) {
    const part = withUsableId(next.value, ids)
    const chunk = WHOLE_PARTS.has(part.type) ? await chunker.whole(markedIfText(part, options)) : chunker.prose(part)
    if (chunk) yield chunk
    if (part.type === 'error') reported ??= part
    if (part.type === 'finish') finish = part
    pass(part)
  }
  const usage = toUsage(finish?.usage)
  if (usage) yield { type: 'usage', usage }
  // A provider's package says `interrupted` for a stream that was closed in mid-answer.
  if (!finish || ['error', 'interrupted'].includes(finish.finishReason.unified))
    throw reported ? reported.error : new CutOff()
  yield { type: 'finish', reason: { kind: finishOf(finish.finishReason.unified) as 'stop' } }
}

export class CutOff extends Error {
  override readonly message = 'the model’s stream ended before its answer did'
}
