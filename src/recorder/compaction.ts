import { randomUUID } from 'node:crypto'
import { textOf } from '../events/content.ts'
import { quote, refuse } from '../events/errors.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { lastAnswerIn, pairCalls } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { untilAborted } from '../store/abort.ts'
import { failureOf } from './failures.ts'
import { toAnswer, toBlocks, type WholeAnswer } from './model-call.ts'
import { messagesToSend } from './provider-messages.ts'

export interface SummaryRequest {
  /** The part to be replaced, fit to send to a provider. It begins with the previous summary, if there is one. */
  readonly messages: Message[]
  /** What the budget leaves for the summary. */
  readonly maxTokens: number
  readonly signal: AbortSignal
}

export interface CompactOptions {
  /** In tokens. Nothing happens while the messages fit in it. */
  readonly budget: number
  readonly summarize: (request: SummaryRequest) => string | WholeAnswer | Promise<string | WholeAnswer>
  /** How many tokens of the newest messages stay as they are. Default: half the budget. */
  readonly keep?: number
  /** Default: a token for every four bytes of the message's content, as JSON. */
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

const estimateTokens = ({ content }: Message): number => Math.ceil(Buffer.byteLength(JSON.stringify(content)) / 4)
const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0)

/** How many of the oldest nodes go: the fewest that leave `keep` tokens, or as many as may. */
function cutOf(nodes: readonly SurfaceNode[], tokens: readonly number[], keep: number): number {
  const lastAnswer = lastAnswerIn(nodes)
  const unanswered = nodes.findIndex(({ type }, index) => index > lastAnswer && type === 'user/message')
  const reach = nodes.map((_, index) => index)
  for (const { askedAt, answeredAt } of pairCalls(nodes)) {
    // A call of the last answer may still be running, or wait for approval.
    reach[askedAt] = Math.max(reach[askedAt]!, answeredAt ?? (askedAt === lastAnswer ? Infinity : askedAt))
  }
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

/** Replaces the oldest messages by a summary. Nothing is appended until the summary is there, or has failed. */
export async function compact(session: Session, options: CompactOptions): Promise<Compaction | undefined> {
  const { budget, keep = budget / 2, countTokens = estimateTokens, signal = new AbortController().signal } = options
  if (!(budget > 0)) refuse(`budget must be a positive number of tokens, not ${quote(budget)}`)
  if (!(keep >= 0 && keep < budget)) refuse(`keep must be at least 0 and less than the budget, not ${quote(keep)}`)
  const { state } = session.timeline
  const { nodes } = state.surface
  const tokens = nodes.map((node) => countTokens(messageIn(node)))
  const tokensBefore = sum(tokens)
  if (!Number.isFinite(tokensBefore)) refuse('countTokens must return a number')
  const shadowed = nodes.slice(0, tokensBefore > budget ? cutOf(nodes, tokens, keep) : 0)
  // A summary of nothing but the last summary gains nothing.
  if (shadowed.every((node) => 'compactionId' in messageIn(node).source)) return undefined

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
  signal.throwIfAborted()
  try {
    const messages = messagesToSend(shadowed, { provider })
    const request = { messages, maxTokens: Math.ceil(budget - Math.min(keep, tokensKept)), signal }
    const answer = toAnswer((await untilAborted((async () => options.summarize(request))(), signal)) ?? '')
    const text = textOf({ content: toBlocks(answer.content) })
    const summary = toBlocks(text)
    const source = { kind: 'plugin', plugin: 'compact', compactionId } as const
    const message = { id: randomUUID(), role: 'user' as const, content: [...toBlocks(PREFACE), ...summary], source }
    const summaryTokens = countTokens(message)
    if (!text.trim()) refuse('the summary is empty')
    if (answer.finishReason === 'max-tokens') refuse('the summary was cut short')
    if (summaryTokens >= shadowedTokenCount) refuse('the summary is no shorter than what it would replace')
    if (session.surface.replaceGeneration !== replaceGeneration)
      refuse('the messages changed while they were summarised')

    const shadowedRange = { start: shadowedSeqs[0]!, end: shadowedSeqs.at(-1)! }
    startSeq = session.append('compaction/start', bracket()).seq
    const facts = { compactionId, summary, shadowedRange, shadowedSeqs, shadowedTokenCount }
    const { seq } = session.append('compaction/summary', { ...facts, provider, model, usage: answer.usage })
    session.append('user/message', message, {
      surfaceOp: { op: 'replace', ...shadowedRange },
      sourceEventSeqs: [startSeq, seq, ...shadowedSeqs],
    })
    session.append('compaction/end', bracket())
    return { replacedMessages: shadowed.length, tokensBefore, tokensAfter: tokensKept + summaryTokens }
  } catch (error) {
    if (startSeq === undefined) session.append('compaction/start', bracket())
    session.append('compaction/end', { ...bracket(), error: failureOf(error).message })
    throw error
  }
}
