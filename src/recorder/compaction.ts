import { randomUUID } from 'node:crypto'
import { blocksOf, textOf } from '../events/content.ts'
import { quote, refuse } from '../events/errors.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import type { Message, RequestHeader, Usage, UserMessage } from '../events/shapes.ts'
import { lastAnswerIn, pairCalls } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { untilAborted } from '../store/abort.ts'
import { failureOf } from './failures.ts'
import { toBlocks } from './model-call.ts'
import { isAttachment, shortened } from './notices.ts'
import { messagesToSend } from './provider-messages.ts'
import { replaceNodes } from './replacements.ts'
import { type Summarize, summarizeInPieces } from './summarize.ts'
import { appendUsage } from './usage.ts'

export interface CompactOptions {
  /** In tokens. Nothing happens while the messages fit in it. */
  readonly budget: number
  /** It is called several times if there is more to summarise than the budget. */
  readonly summarize: Summarize
  /** How many tokens of the newest messages stay as they are. Default: half the budget. */
  readonly keep?: number
  /** Default: a token for every four bytes of the message's content, as JSON, and 1,600 for each file. */
  readonly countTokens?: (message: Message) => number
  /** The model that summarises. Default: that of the latest request. */
  readonly config?: Pick<RequestHeader['config'], 'provider' | 'model'>
  readonly signal?: AbortSignal
}

export interface Compaction {
  readonly replacedMessages: number
  readonly tokensBefore: number
  readonly tokensAfter: number
}

const PREFACE = 'The earlier part of this conversation has been replaced by this summary:'
const CURRENT_PROMPT = 'You are still working on this request from the user:'

/** About what providers count for a large image. A file's size is not in its message. */
const FILE_TOKENS = 1600
/** Every model's window holds this much, so a smaller budget is no reason to cut a message or to summarise in pieces. */
const LEAST_WINDOW = 4000

const filesIn = (message: unknown): number =>
  sum(
    blocksOf(message).map((block) =>
      block.type === 'tool-result' ? blocksOf(block).filter(isAttachment).length : Number(isAttachment(block)),
    ),
  )

const estimateTokens = (message: Message): number =>
  Math.ceil(Buffer.byteLength(JSON.stringify(message.content)) / 4) + filesIn(message) * FILE_TOKENS
const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0)

/** Of a call that the provider runs itself, or of its result, which may come in a later answer. */
const providerCallIdOf = ({ part, item }: Fields): unknown => fieldsOf(part).toolCallId ?? fieldsOf(item).callId

/** For each node, the last that has to be summarised with it. */
function reachOf(nodes: readonly SurfaceNode[], inTurn: boolean): number[] {
  const lastAnswer = lastAnswerIn(nodes)
  const reach = nodes.map((_, index) => index)
  for (const { askedAt, answeredAt } of pairCalls(nodes)) {
    // A call of the last answer may still be running, or wait for approval.
    reach[askedAt] = Math.max(reach[askedAt]!, answeredAt ?? (askedAt === lastAnswer ? Infinity : askedAt))
  }
  const firstPlaces = new Map<unknown, number>()
  for (const [index, node] of nodes.entries()) {
    for (const block of blocksOf(messageIn(node))) {
      const id = block.type === 'tool-call' ? undefined : providerCallIdOf(block)
      const first = firstPlaces.get(id)
      if (first !== undefined) reach[first] = Math.max(reach[first]!, index)
      else if (id !== undefined) firstPlaces.set(id, index)
    }
  }
  // The model has yet to read these results, and its provider may have a call of its own to finish.
  if (inTurn && nodes.at(-1)?.type === 'tool/result') reach[lastAnswer] = Infinity
  return reach
}

/** How many of the oldest nodes go: the fewest that leave `keep` tokens, or as many as may. */
function cutOf(nodes: readonly SurfaceNode[], tokens: readonly number[], keep: number, inTurn: boolean): number {
  const lastAnswer = lastAnswerIn(nodes)
  const unanswered = nodes.findIndex(({ type }, index) => index > lastAnswer && type === 'user/message')
  const reach = reachOf(nodes, inTurn)
  let cut = 0
  let left = sum(tokens)
  for (let index = 0, tiedUpTo = 0; index < (unanswered < 0 ? nodes.length : unanswered); index++) {
    tiedUpTo = Math.max(tiedUpTo, reach[index]!)
    left -= tokens[index]!
    if (tiedUpTo > index) continue
    cut = index + 1
    if (left <= keep) break
  }
  return cut
}

export function checkCompactOptions({ budget, keep = budget / 2, summarize }: CompactOptions): void {
  if (!(budget > 0)) refuse(`budget must be a positive number of tokens, not ${quote(budget)}`)
  if (!(keep >= 0 && keep < budget)) refuse(`keep must be at least 0 and less than the budget, not ${quote(keep)}`)
  if (typeof summarize !== 'function') refuse('summarize must be a function')
}

const windowOf = ({ budget }: CompactOptions): number => Math.max(budget, LEAST_WINDOW)

/** A message that is alone over the window, cut to half a character for each token of the window. */
function fitted(node: SurfaceNode, options: CompactOptions): SurfaceNode {
  const { countTokens = estimateTokens } = options
  const window = windowOf(options)
  return countTokens(messageIn(node)) > window ? shortened(node, window, Math.floor(window / 2)) : node
}

/** Shortens each result that is alone over the budget, and then summarises if the messages still do not fit. */
export async function compact(session: Session, options: CompactOptions): Promise<Compaction | undefined> {
  const { countTokens = estimateTokens, budget } = options
  checkCompactOptions(options)
  const tokensNow = (): number => sum(session.surfaceNodes.map((node) => countTokens(messageIn(node))))
  const tokensBefore = tokensNow()
  if (!Number.isFinite(tokensBefore)) refuse('countTokens must return a number')
  if (tokensBefore <= budget) return undefined
  options.signal?.throwIfAborted()
  const cut = session.surfaceNodes.flatMap((node) => {
    const fitting = node.type === 'tool/result' ? fitted(node, options) : node
    return fitting === node ? [] : [fitting]
  })
  replaceNodes(session, cut, 'shortened')
  const replacedMessages = (await summarizeOldest(session, options)) || cut.length
  return replacedMessages > 0 ? { replacedMessages, tokensBefore, tokensAfter: tokensNow() } : undefined
}

/** Resolves to how many messages the summary replaced. Nothing is appended until it is there, or has failed. */
async function summarizeOldest(session: Session, options: CompactOptions): Promise<number> {
  const { budget, keep = budget / 2, countTokens = estimateTokens, signal = new AbortController().signal } = options
  const { state } = session.timeline
  const { nodes } = state.surface
  const tokens = nodes.map((node) => countTokens(messageIn(node)))
  const tokensBefore = sum(tokens)
  const shadowed = nodes.slice(0, tokensBefore > budget ? cutOf(nodes, tokens, keep, state.lifecycle.inTurn) : 0)
  // A summary of nothing but the last summary gains nothing.
  if (shadowed.every((node) => 'compactionId' in messageIn(node).source)) return 0

  const { provider = 'unknown', model = 'unknown' } = options.config ?? session.requestHeader()?.config ?? {}
  const shadowedSeqs = shadowed.map(({ seq }) => seq)
  const shadowedTokenCount = sum(tokens.slice(0, shadowed.length))
  const tokensKept = tokensBefore - shadowedTokenCount
  const compactionId = randomUUID()
  const bracket = (): { compactionId: string; turn: number | null } => ({
    compactionId,
    turn: state.lifecycle.inTurn ? state.lifecycle.turn : null,
  })
  const { replaceGeneration } = session.surface
  let startSeq: number | undefined
  let usage: Usage | undefined
  signal.throwIfAborted()
  try {
    const messageFor = (text: string): UserMessage => ({
      id: randomUUID(),
      role: 'user',
      content: [...toBlocks(PREFACE), ...toBlocks(text)],
      source: { kind: 'plugin', plugin: 'compact', compactionId },
    })
    const summarizing = summarizeInPieces(options.summarize, {
      messages: messagesToSend(
        shadowed.map((node) => fitted(node, options)),
        { provider },
      ),
      maxTokens: Math.ceil(budget - Math.min(keep, tokensKept)),
      pieceTokens: windowOf(options),
      countTokens,
      messageFor,
      onUsage: (total) => (usage = total),
      signal,
    })
    const text = await untilAborted(summarizing, signal)
    const prompt = nodes.findLastIndex((node) => messageIn(node).source.kind === 'user')
    const isAtWork =
      state.lifecycle.inTurn && prompt >= 0 && prompt < shadowed.length && tokens[prompt]! < (budget - keep) / 2
    const [summary, message] = [toBlocks(text), messageFor(text)]
    if (isAtWork) message.content.push(...toBlocks(`${CURRENT_PROMPT}\n${textOf(messageIn(nodes[prompt]!))}`))
    if (countTokens(message) >= shadowedTokenCount) refuse('the summary is no shorter than what it would replace')
    if (session.surface.replaceGeneration !== replaceGeneration)
      refuse('the messages changed while they were summarised')

    const shadowedRange = { start: shadowedSeqs[0]!, end: shadowedSeqs.at(-1)! }
    startSeq = session.append('compaction/start', bracket()).seq
    const facts = { compactionId, summary, shadowedRange, shadowedSeqs, shadowedTokenCount }
    const { seq } = session.append('compaction/summary', { ...facts, provider, model, usage })
    session.append('user/message', message, {
      surfaceOp: { op: 'replace', ...shadowedRange },
      sourceEventSeqs: [startSeq, seq, ...shadowedSeqs],
    })
    session.append('compaction/end', bracket())
    return shadowed.length
  } catch (error) {
    if (startSeq === undefined) {
      appendUsage(session, { provider, model }, usage)
      session.append('compaction/start', bracket())
    }
    session.append('compaction/end', { ...bracket(), error: failureOf(error).message })
    throw error
  }
}
