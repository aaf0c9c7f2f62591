import { isDeepStrictEqual } from 'node:util'
import { blocksOf } from '../../events/content.ts'
import { quote, refuse } from '../../events/errors.ts'
import { asJson, type Fields, fieldsOf } from '../../events/json.ts'
import type { ContentBlock, MessageSource } from '../../events/shapes.ts'
import type { Turnlog } from '../../open.ts'
import type { Model } from '../../recorder/model-call.ts'
import { ToolOutput, type ToolRequest } from '../../recorder/tool-call.ts'
import type { RequestSettings, Turn } from '../../recorder/turn.ts'
import { callsOfLastAnswer } from '../../session/call-pairs.ts'
import type { Session } from '../../session/session.ts'
import { storeBinary } from './binary.ts'
import { extendLastAnswer } from './retract.ts'
import { isMessage, isResult, toBlocks, toToolOutput } from './to-blocks.ts'

const WITHHELD = 'The call was made, and its result was withheld from the model.'

/** What the SDK adds by itself for the provider, besides results. */
const isReply = ({ type, name }: Fields): boolean =>
  type === 'tool_search_output' || (type === 'hosted_tool_call' && name === 'mcp_approval_response')

/** A turn that is written in the SDK's items. */
export class ItemTurn {
  readonly turn: Turn
  readonly #log: Turnlog
  readonly #session: Session
  /** The last answer's calls whose results the SDK has yet to give, with the seq of one that was stored early. */
  readonly #open = new Map<unknown, { call: ToolRequest; answer?: (output: ToolOutput) => number; earlySeq?: number }>()
  readonly #knownReplies = new Set<string>()

  constructor(log: Turnlog, session: Session, signal?: AbortSignal) {
    this.#log = log
    this.#session = session
    this.#openLastCalls()
    this.turn = log.recorder(session).begin({ signal })
  }

  get hasOpenCalls(): boolean {
    return [...this.#open.values()].some(({ earlySeq }) => earlySeq === undefined)
  }

  /** These are in the log already, so `adopt` must pass over them. */
  know(items: readonly Fields[]): void {
    for (const item of items) if (isReply(item)) this.#knownReplies.add(JSON.stringify(item))
  }

  async blocksOf(items: readonly Fields[]): Promise<ContentBlock[]> {
    return toBlocks((await this.#stored(items)) as Fields[])
  }

  async answer(settings: RequestSettings, model: Model): Promise<void> {
    const { toolCalls } = await this.turn.model(settings, model)
    this.#open.clear()
    for (const call of toolCalls) this.#open.set(call.id, { call })
  }

  /** Makes the open calls durable, after which the SDK may run them. */
  async startCalls(): Promise<void> {
    const waiting = [...this.#open.values()].filter(({ answer }) => !answer)
    const answers = await this.turn.startCalls(waiting.map(({ call }) => call))
    for (const [index, open] of waiting.entries()) open.answer = answers[index]
  }

  /** Stores a result while its neighbours still run. The SDK's own form of it comes later. */
  answerEarly(callId: unknown, text: string): void {
    const open = this.#open.get(callId)
    if (open?.answer) open.earlySeq ??= open.answer(new ToolOutput(text))
  }

  /** Stores what the SDK has added to its list since the last answer. */
  async adopt(items: readonly Fields[], { isComplete = false } = {}): Promise<void> {
    for (const [id, { answer, earlySeq }] of this.#open) {
      const item = items.findLast((each) => each.callId === id)
      if (answer && item && isResult(item)) await this.#addResult(item)
      else if (answer && isComplete && earlySeq === undefined) this.answerEarly(id, WITHHELD)
    }
    for (const item of items)
      if (isReply(item) && !this.#knownReplies.has(JSON.stringify(item))) await this.#addInput(item)
  }

  /** Stores items that the caller gave. Neighbours that a model made become one answer. */
  async add(items: readonly Fields[], config: RequestSettings['config']): Promise<void> {
    let made: Fields[] = []
    const addMade = async (): Promise<void> => {
      const content = await this.blocksOf(made)
      made = []
      if (content.length === 0) return
      // Calls that come one at a time belong to one answer, or the earlier could no longer be given their results.
      if (this.hasOpenCalls && extendLastAnswer(this.#session, content)) this.#openLastCalls()
      else await this.answer({ config }, () => ({ content }))
    }
    for (const item of items) {
      const isInput = isReply(item) || (isMessage(item) && item.role !== 'assistant')
      if (isInput || isResult(item))
        await addMade().then(() => (isInput ? this.#addInput(item) : this.#addResult(item)))
      else made.push(item)
    }
    await addMade()
  }

  #openLastCalls(): void {
    for (const { block, answeredAt } of callsOfLastAnswer(this.#session.surfaceNodes))
      if (answeredAt === undefined) this.#open.set(block.id, { call: block as unknown as ToolRequest })
  }

  #stored(value: unknown): Promise<unknown> {
    return storeBinary(asJson(value), (bytes) => this.#log.blobs.put(this.#session.id, bytes))
  }

  async #addInput(item: Fields): Promise<void> {
    this.know([item])
    const source: MessageSource = item.role === 'user' ? { kind: 'user' } : { kind: 'plugin', plugin: 'openai-agents' }
    this.turn.user(await this.blocksOf([item]), source)
  }

  async #addResult(item: Fields): Promise<void> {
    const open = this.#open.get(item.callId) ?? refuse(`no call is waiting for the result ${quote(item.callId)}`)
    const isText = typeof item.output === 'string'
    const output = toToolOutput(isText ? item : ((await this.#stored(item)) as Fields))
    this.#open.delete(item.callId)
    if (open.earlySeq !== undefined) return this.#correct(open.earlySeq, output)
    const answer = open.answer ?? (await this.turn.startCalls([open.call]))[0]!
    answer(output)
  }

  #correct(seq: number, { content }: ToolOutput): void {
    const data = fieldsOf(this.#session.readEvents(seq, seq + 1)[0]!.data)
    const [block] = blocksOf(data.message)
    if (isDeepStrictEqual(block!.content, content)) return
    const message = { ...fieldsOf(data.message), content: [{ ...block, content }] }
    const marks = { surfaceOp: { op: 'replace', start: seq, end: seq }, sourceEventSeqs: [seq] } as const
    this.#session.append('tool/result', { ...data, message } as never, marks)
  }
}
