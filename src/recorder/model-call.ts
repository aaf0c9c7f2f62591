import { randomUUID } from 'node:crypto'
import { BlockAssembler } from '../events/assembler.ts'
import { textOf } from '../events/content.ts'
import { quote, refuse } from '../events/errors.ts'
import { fieldsOf, isObject, type JsonValue } from '../events/json.ts'
import type {
  AssistantMessage,
  ContentBlock,
  RequestHeader,
  StreamChunk,
  ToolCallBlock,
  Usage,
} from '../events/shapes.ts'
import type { Session } from '../session/session.ts'
import type { BlobRef } from '../store/blobs.ts'
import { ModelError } from './failures.ts'
import type { LoggedRequest } from './request.ts'
import { appendUsage } from './usage.ts'

/** The blobs of one session. */
export interface SessionFiles {
  put(bytes: Uint8Array): Promise<BlobRef>
  get(ref: BlobRef): Promise<Buffer | undefined>
}

export interface ModelRequest extends LoggedRequest {
  /** For the files that the messages refer to, and those of the answer. A request for a title has none. */
  readonly files?: SessionFiles
  readonly signal: AbortSignal
  /** The request was refused. These messages are compacted, or have notices in the place of what may have been the cause. */
  readonly isSecondTry?: true
  /** Set if the answer is not for the user, as when the model is asked to summarise the chat. */
  readonly purpose?: 'summary' | 'session-title'
}

/** The answer of a model that does not stream. */
export interface WholeAnswer {
  readonly content: string | readonly ContentBlock[]
  readonly usage?: Usage
  /** Default: `tool-calls` if there are any, else `stop`. */
  readonly finishReason?: string
  /** What the provider needs to be given back with this message, such as the signatures of its reasoning. */
  readonly replayState?: JsonValue
}

/** A string stands for a text delta. */
export type ModelOutput = AsyncIterable<StreamChunk | string> | Iterable<StreamChunk | string> | WholeAnswer | string
export type Model = (request: ModelRequest) => ModelOutput | Promise<ModelOutput>

export interface Reply {
  readonly message: AssistantMessage
  readonly text: string
  readonly toolCalls: ToolCallBlock[]
  readonly finishReason: string
  readonly usage: Usage | undefined
}

export const toBlocks = (content: string | readonly ContentBlock[]): ContentBlock[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : [...content]

export const toChunk = (given: StreamChunk | string): StreamChunk =>
  typeof given === 'string' ? { type: 'text-delta', index: 0, text: given } : given

/** A provider's own response would otherwise be stored as an answer that says nothing. */
export function toAnswer(given: WholeAnswer | string): WholeAnswer {
  if (typeof given === 'string') return { content: given }
  const { content } = fieldsOf(given)
  if (typeof content === 'string' || Array.isArray(content)) return given
  return refuse(
    `a model must give a string, { content } or an iterable of chunks, not ${isObject(given) ? `an object with the keys ${quote(Object.keys(given))}` : quote(given)}`,
  )
}

export const isStream = (output: ModelOutput): output is Exclude<ModelOutput, WholeAnswer | string> =>
  typeof output === 'object' && output !== null && (Symbol.asyncIterator in output || Symbol.iterator in output)

/** Some servers send no id, or the same for every call. Then a result could not be told from its neighbour's. */
export function unusedCallId(given: string, taken: Set<string>): string {
  const id = given && !taken.has(given) ? given : `call_${randomUUID().replaceAll('-', '')}`
  taken.add(id)
  return id
}

const withCallId = (block: ContentBlock, taken: Set<string>): ContentBlock =>
  block.type === 'tool-call' ? { ...block, id: unusedCallId(block.id, taken) } : block

/** Records one answer of the model: its chunks as they come, then the message that cites them. */
export class ModelCall {
  readonly at: { readonly turn: number; readonly step: number }
  /** Called once, before the first chunk of content or the answer is appended. */
  beforeOutput: (() => void) | undefined
  readonly #session: Session
  readonly #agent: string | undefined
  readonly #config: RequestHeader['config']
  readonly #assembler = new BlockAssembler()
  readonly #chunkSeqs: number[] = []
  readonly #bracketed = new Set<number>()
  readonly #streamedIds = new Set<string>()
  #usage: Usage | undefined
  #finish: Extract<StreamChunk, { type: 'finish' }> | undefined
  #hasContent = false
  #isOver = false

  constructor(session: Session, at: { turn: number; step: number }, config: RequestHeader['config'], agent?: string) {
    this.#agent = agent
    this.#session = session
    this.at = at
    this.#config = config
  }

  get hasOutput(): boolean {
    return this.#isOver || this.#hasContent
  }

  /** Forgets a try that failed before any output, but for what it cost. */
  restart(): void {
    appendUsage(this.#session, this.#config, this.#usage)
    this.#chunkSeqs.length = 0
    this.#usage = this.#finish = undefined
  }

  /** Records what a model function returned, whether it streams or not. */
  async record(output: ModelOutput): Promise<Reply> {
    if (!isStream(output)) return this.finish(toAnswer(output))
    for await (const chunk of output) {
      if (this.#isOver) break
      this.add(chunk)
    }
    return this.finish()
  }

  add(given: StreamChunk | string): void {
    let chunk = toChunk(given)
    // A refusal inside a stream may come with its usage and its finish.
    if (!this.#hasContent && chunk.type !== 'usage' && chunk.type !== 'finish') this.#beginOutput()
    if (chunk.type === 'block-end') chunk = { ...chunk, block: withCallId(chunk.block, this.#streamedIds) }
    if (chunk.type === 'block-start') this.#bracketed.add(chunk.index)
    // The deltas have the text, and the message will have the whole block. A stream that brackets its blocks is kept as it is.
    if (
      chunk.type === 'block-end' &&
      !this.#bracketed.has(chunk.index) &&
      this.#assembler.hasText(chunk.index, chunk.block)
    )
      return this.#assembler.add(chunk)
    const { seq, data } = this.#session.append('assistant/chunk', { turn: this.at.turn, step: this.at.step, chunk })
    this.#chunkSeqs.push(seq)
    this.#assembler.add(data.chunk)
    if (data.chunk.type === 'usage') this.#usage = data.chunk.usage
    else if (data.chunk.type === 'finish') this.#finish = data.chunk
  }

  /** Appends the message: the given one, or else the one that the chunks make up. */
  finish(answer: Partial<WholeAnswer> = {}): Reply {
    if (this.#isOver) throw new Error('the model answered after its step had ended')
    const streamed = this.#finish?.reason
    if (streamed && 'failure' in streamed) throw new ModelError(streamed.failure)
    const { usage = this.#usage, replayState = this.#finish?.replayState } = answer
    this.#beginOutput()
    const ids = new Set<string>()
    const content = toBlocks(answer.content ?? this.#assembler.blocks).map((block) => withCallId(block, ids))
    const message = this.#appendMessage(content, { usage, replayState })
    const toolCalls = message.content.filter((block) => block.type === 'tool-call')
    const finishReason = answer.finishReason ?? streamed?.kind ?? (toolCalls.length > 0 ? 'tool-calls' : 'stop')
    return { message, text: textOf(message), toolCalls, finishReason, usage }
  }

  /** Ends the call early. With `keep`, the text so far becomes a message, because the user has seen it. */
  stop({ keep }: { keep: boolean }): void {
    if (this.#isOver) return
    const { prose } = this.#assembler
    if (keep && prose.length > 0) this.#appendMessage(prose, { usage: this.#usage, interrupted: true })
    else appendUsage(this.#session, this.#config, this.#usage)
    this.#isOver = true
  }

  #beginOutput(): void {
    this.#hasContent = true
    this.beforeOutput?.()
    this.beforeOutput = undefined
  }

  #appendMessage(
    content: ContentBlock[],
    { replayState, ...rest }: { usage?: Usage; replayState?: JsonValue; interrupted?: true },
  ): AssistantMessage {
    const { provider, model } = this.#config
    const message: AssistantMessage = {
      id: randomUUID(),
      role: 'assistant',
      content,
      source: { kind: 'model', provider, model, replayState, agent: this.#agent },
    }
    const marks = { surfaceOp: 'append', sourceEventSeqs: this.#chunkSeqs } as const
    const { data } = this.#session.append('assistant/message', { ...this.at, message, ...rest }, marks)
    this.#isOver = true
    return data.message
  }
}
