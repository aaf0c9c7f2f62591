import { isDeepStrictEqual } from 'node:util'
import type { ChatRun } from '../../chat/chat-run.ts'
import { blocksOf } from '../../events/content.ts'
import { asJson, type Fields, fieldsOf } from '../../events/json.ts'
import type { ContentBlock } from '../../events/shapes.ts'
import { storeBinary } from '../../formats/binary.ts'
import { replaceNodes } from '../../recorder/replacements.ts'
import type { RequestSettings } from '../../recorder/step.ts'
import { type Answer, ToolOutput, type ToolRequest } from '../../recorder/tool-call.ts'
import { callsOfLastAnswer } from '../../session/call-pairs.ts'
import type { Session } from '../../session/session.ts'
import { extendLastAnswer } from './retract.ts'
import { isMessage, isResult, toBlocks, toToolOutput } from './to-blocks.ts'

const WITHHELD = 'The call was made, and its result was withheld from the model.'
/** The SDK tells nobody that a tool threw. By default it gives the model text that begins like this. */
const TOOL_THREW = 'An error occurred while running the tool.'

/** What the SDK adds by itself for the provider, besides results. */
const isReply = ({ type, name }: Fields): boolean =>
  type === 'tool_search_output' || (type === 'hosted_tool_call' && name === 'mcp_approval_response')

const unansweredCallsOf = (session: Session): ToolRequest[] =>
  callsOfLastAnswer(session.surfaceNodes).flatMap(({ block: { id, name, arguments: text }, answeredAt }) =>
    answeredAt === undefined ? [{ id: String(id), name: String(name), arguments: String(text) }] : [],
  )

/** A turn that is written in the SDK's items. */
export class ItemTurn {
  readonly run: ChatRun
  /** The open calls that are durable, with the seq of a result that was stored early. */
  readonly #started = new WeakMap<ToolRequest, { readonly answer: Answer; earlySeq?: number }>()
  readonly #rejected = new Set<string>()
  readonly #knownReplies = new Set<string>()

  /** `open` are the calls of an earlier turn that may be answered in this one. */
  constructor(run: ChatRun, open = unansweredCallsOf(run.session)) {
    this.run = run
    run.begin(open)
  }

  get hasOpenCalls(): boolean {
    return [...this.run.openCalls.values()].some((call) => this.#started.get(call)?.earlySeq === undefined)
  }

  /** These are in the log already, so `adopt` must pass over them. */
  know(items: readonly Fields[]): void {
    for (const item of items) if (isReply(item)) this.#knownReplies.add(JSON.stringify(item))
  }

  approval(callId: string, approved: boolean, reason: string | undefined): void {
    this.run.turn.approval({ callId, approved, reason })
    if (!approved) this.#rejected.add(callId)
  }

  async stored(item: Fields): Promise<Fields> {
    return fieldsOf(await storeBinary(asJson(item), this.run.files.put))
  }

  async blocksOf(items: readonly Fields[]): Promise<ContentBlock[]> {
    return toBlocks(await Promise.all(items.map((item) => this.stored(item))))
  }

  /** Makes the open calls durable, after which the SDK may run them. */
  async startCalls(): Promise<void> {
    const waiting = [...this.run.openCalls.values()].filter((call) => !this.#started.has(call))
    for (const [index, answer] of (await this.run.turn.startCalls(waiting)).entries())
      this.#started.set(waiting[index]!, { answer })
  }

  /** Stores a result while its neighbours still run. The SDK's own form of it comes later. */
  answerEarly(callId: string, text: string): void {
    const call = this.run.openCalls.get(callId)
    const started = call && this.#started.get(call)
    if (started) started.earlySeq ??= started.answer(new ToolOutput(text, { isError: this.#hasFailed(callId, text) }))
  }

  /** Stores what the SDK has added to its list since the last answer. */
  async adopt(items: readonly Fields[], { isComplete = false } = {}): Promise<void> {
    for (const [id, call] of this.run.openCalls) {
      if (!this.#started.has(call)) continue
      const item = items.findLast((each) => each.callId === id)
      if (item && isResult(item)) await this.#addResult(item)
      else if (isComplete) this.answerEarly(id, WITHHELD)
    }
    for (const item of items)
      if (isReply(item) && !this.#knownReplies.has(JSON.stringify(item))) await this.#addInput(item)
  }

  /** Stores items that the caller gave. Neighbours that a model made become one answer. */
  async add(items: readonly Fields[], config: RequestSettings['config']): Promise<void> {
    const { session, openCalls } = this.run
    let made: Fields[] = []
    const addMade = async (): Promise<void> => {
      const content = await this.blocksOf(made)
      made = []
      if (content.length === 0) return
      // Calls that come one at a time belong to one answer, or the earlier could no longer be given their results.
      if (!this.hasOpenCalls || !extendLastAnswer(session, content))
        await this.run.ask({ config, compaction: false }, () => ({ content }))
      else for (const call of unansweredCallsOf(session)) openCalls.set(call.id, call)
    }
    for (const item of items) {
      const isInput = isReply(item) || (isMessage(item) && item.role !== 'assistant')
      if (isInput || isResult(item))
        await addMade().then(() => (isInput ? this.#addInput(item) : this.#addResult(item)))
      else made.push(item)
    }
    await addMade()
  }

  #hasFailed(callId: string, text: unknown): boolean {
    return this.#rejected.has(callId) || (typeof text === 'string' && text.startsWith(TOOL_THREW))
  }

  async #addInput(item: Fields): Promise<void> {
    this.know([item])
    const blocks = await this.blocksOf([item])
    if (item.role === 'user') this.run.prompt(blocks, { kind: 'user' })
    else this.run.turn.user(blocks, { kind: 'plugin', plugin: 'openai-agents' })
  }

  async #addResult(item: Fields): Promise<void> {
    const call = this.run.takeCall(String(item.callId))
    const isText = typeof item.output === 'string'
    const hasFailed = this.#hasFailed(call.id, isText ? item.output : fieldsOf(item.output).text)
    const output = toToolOutput(isText ? item : await this.stored(item), hasFailed)
    const started = this.#started.get(call)
    if (started?.earlySeq !== undefined) return this.#correct(started.earlySeq, output)
    const answer = started?.answer ?? (await this.run.turn.startCalls([call]))[0]!
    answer(output)
  }

  #correct(seq: number, { content }: ToolOutput): void {
    const { session } = this.run
    const data = fieldsOf(session.readEvents(seq, seq + 1)[0]!.data)
    const [block] = blocksOf(data.message)
    if (isDeepStrictEqual(block!.content, content)) return
    const message = { ...fieldsOf(data.message), content: [{ ...block, content }] }
    replaceNodes(session, [{ seq, type: 'tool/result', data: { ...data, message } }], 'correction')
  }
}
