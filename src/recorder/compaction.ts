import { randomUUID } from 'node:crypto'
import { messageOf, quote, refuse } from '../events/errors.ts'
import { isObject } from '../events/json.ts'
import type { Message, RequestHeader, Usage, UserMessage } from '../events/shapes.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { untilAborted } from '../store/abort.ts'
import type { Warn } from '../store/warnings.ts'
import { failureOf } from './failures.ts'
import { type Filter, oversizedResults, shortenedResults } from './long-results.ts'
import { toBlocks } from './model-call.ts'
import { limitsOf, neverAccepted } from './model-limits.ts'
import { shortenedMessage } from './notices.ts'
import { withOmissions } from './omissions.ts'
import { messagesToSend } from './provider-messages.ts'
import { replaceNodes } from './replacements.ts'
import { type Summarize, summarizeInPieces } from './summarize.ts'
import { spansToSummarize, taskOf } from './summary-spans.ts'
import { countNodes, sum, type TokenCount } from './token-count.ts'
import { appendUsage } from './usage.ts'

export interface CompactOptions {
  /** In tokens. Nothing happens while the messages fit in it. */
  readonly budget: number
  /** It is called several times if there is more to summarise than the budget. */
  readonly summarize: Summarize
  /** How many tokens of the newest messages stay as they are. Default: half the budget. */
  readonly keep?: number
  /** Default: what the provider last reported. For later messages, a token for four bytes, and 1,600 for each file. */
  readonly countTokens?: (message: Message) => number
  /** The model that summarises. Default: that of the latest request. */
  readonly config?: Pick<RequestHeader['config'], 'provider' | 'model'>
  readonly signal?: AbortSignal
}

/**
 * How a call compacts. With no `budget`, it compacts once the model has refused a request as too long. With no `summarize`,
 * the call's own model writes the summary. `false` turns compaction off.
 */
export type CompactionSetting = Partial<Omit<CompactOptions, 'signal'>> | false

export interface Compaction {
  readonly replacedMessages: number
  readonly tokensBefore: number
  readonly tokensAfter: number
}

const PREFACE = 'The earlier part of this conversation has been replaced by this summary:'
const PREFACE_OF_WORK = 'Your work so far on the request above has been replaced by this summary:'

/** Nearly every model's window holds this much, so a smaller budget is no reason to cut a message or to summarise in pieces. */
const USUAL_LEAST_WINDOW = 4000

export function checkCompactionSetting(setting: CompactionSetting | undefined): void {
  if (setting === undefined || setting === false) return
  if (!isObject(setting)) refuse(`compaction must be an object or false, not ${quote(setting)}`)
  const { budget = Infinity, keep = 0, summarize }: Partial<CompactOptions> = setting
  if (!(budget > 0)) refuse(`budget must be a positive number of tokens, not ${quote(budget)}`)
  if (!(keep >= 0 && keep < budget)) refuse(`keep must be at least 0 and less than the budget, not ${quote(keep)}`)
  if (summarize !== undefined && typeof summarize !== 'function') refuse('summarize must be a function')
}

export const warnOfFailedCompaction = (warn: Warn, { id }: Session, cause: unknown): void =>
  warn({
    code: 'TURNLOG_COMPACTION_FAILED',
    message: `session ${quote(id)} is over its budget, and could not be compacted: ${messageOf(cause)}`,
    cause,
  })

/** The messages as the latest model is sent them, with their tokens. What that model refuses would fail a summary too. */
export function measure(
  session: Session,
  countTokens: CompactOptions['countTokens'],
): TokenCount & { nodes: readonly SurfaceNode[] } {
  const header = session.requestHeader()
  const limits = limitsOf(session, header?.config)
  const nodes = withOmissions(session.surfaceNodes, [...(limits.standing ?? []), ...neverAccepted(limits)])
  return { nodes, ...countNodes(nodes, header, countTokens) }
}

export const usualWindowFor = (budget: number): number => Math.max(budget, USUAL_LEAST_WINDOW)

/** Whether compacting to this budget would cut a result. That is left to the step, which knows the application's filter. */
export function wouldCut(session: Session, budget: number, countTokens: CompactOptions['countTokens']): boolean {
  const { nodes, tokens } = measure(session, countTokens)
  return oversizedResults(nodes, tokens, usualWindowFor(budget)).length > 0
}

/** For a compaction within a step. */
export interface StepCompaction {
  /** The most that one request may hold, if the model is known to refuse more. */
  readonly window?: number | undefined
  /** What the application keeps from the model is kept from the summarizer too. */
  readonly filter?: Filter | undefined
}

/** Shortens the results that do not fit in one request, and then summarises if the messages are still over the budget. */
export async function compact(
  session: Session,
  options: CompactOptions,
  { window: knownWindow, filter }: StepCompaction = {},
): Promise<Compaction | undefined> {
  const window = knownWindow ?? usualWindowFor(options.budget)
  const { countTokens, budget, keep = budget / 2 } = options
  if (budget === undefined) refuse('budget must be a positive number of tokens, not undefined')
  if (!options.summarize) refuse('summarize must be a function')
  checkCompactionSetting(options)
  const before = measure(session, countTokens)
  const tokensBefore = sum(before.tokens)
  if (!Number.isFinite(tokensBefore)) refuse('countTokens must return a number')
  if (tokensBefore <= budget) return undefined
  options.signal?.throwIfAborted()
  const cut = await shortenedResults(session, before, window, filter)
  const cutSeqs = new Set(cut.map(({ seq }) => seq))
  const wasCut = before.nodes.map(({ seq }) => cutSeqs.has(seq))
  replaceNodes(session, cut, 'shortened')
  // The provider's report still holds for the messages that did not change.
  const { nodes } = measure(session, countTokens)
  const { countMessage } = before
  const tokens = nodes.map((node, index) => (wasCut[index] ? countMessage(messageIn(node)) : before.tokens[index]!))
  let [tokensAfter, summarized] = [sum(tokens), 0]
  const spans = tokensAfter > budget ? spansToSummarize(session, tokens, keep, knownWindow) : []
  const tokensKept = tokensAfter - sum(spans.flatMap((span) => tokens.slice(...span)))
  for (const span of spans) {
    const [shadowed, shadowedTokenCount] = [nodes.slice(...span), sum(tokens.slice(...span))]
    const task =
      span[0] > 0 ? taskOf(session).filter(({ seq }) => nodes.slice(0, span[0]).some((each) => each.seq === seq)) : []
    const maxTokens = Math.ceil((budget - Math.min(keep, tokensKept)) / spans.length)
    const summary = await replaceBySummary(session, options, {
      shadowed,
      shadowedTokenCount,
      task,
      maxTokens,
      window,
      countMessage,
      filter,
    })
    tokensAfter += countMessage(summary) - shadowedTokenCount
    summarized += shadowed.length
  }
  const replacedMessages = summarized || cut.length
  return replacedMessages > 0 ? { replacedMessages, tokensBefore, tokensAfter } : undefined
}

interface SummaryJob extends Pick<TokenCount, 'countMessage'> {
  readonly shadowed: readonly SurfaceNode[]
  readonly shadowedTokenCount: number
  /** The prompts that the shadowed messages work on. They stay, and the summarizer is shown them. */
  readonly task: readonly SurfaceNode[]
  readonly maxTokens: number
  readonly window: number
  readonly filter: Filter | undefined
}

/** Resolves to the summary's message. Nothing is appended until it is there, or has failed. */
async function replaceBySummary(session: Session, options: CompactOptions, job: SummaryJob): Promise<Message> {
  const { signal = new AbortController().signal } = options
  const { shadowed, shadowedTokenCount, task, window, countMessage } = job
  const { provider = 'unknown', model = 'unknown' } = options.config ?? session.requestHeader()?.config ?? {}
  const shadowedSeqs = shadowed.map(({ seq }) => seq)
  const compactionId = randomUUID()
  const bracket = (): { compactionId: string; turn: number | null } => ({
    compactionId,
    turn: session.lifecycle.inTurn ? session.lifecycle.turn : null,
  })
  const messageFor = (text: string): UserMessage => ({
    id: randomUUID(),
    role: 'user',
    content: [...toBlocks(task.length > 0 ? PREFACE_OF_WORK : PREFACE), ...toBlocks(text)],
    source: { kind: 'plugin', plugin: 'compact', compactionId },
  })
  const fitted = (message: Message): Message =>
    countMessage(message) > window ? shortenedMessage(message, window, Math.floor(window / 2)) : message
  const { replaceGeneration } = session.surface
  let startSeq: number | undefined
  let usage: Usage | undefined
  signal.throwIfAborted()
  try {
    const whole = messagesToSend([...task, ...shadowed], { provider, model })
    const summarizing = summarizeInPieces(options.summarize, {
      messages: ((await job.filter?.(whole)) ?? whole).map(fitted),
      maxTokens: job.maxTokens,
      pieceTokens: window,
      countTokens: countMessage,
      messageFor,
      onUsage: (total) => (usage = total),
      signal,
    })
    const text = await untilAborted(summarizing, signal)
    const [summary, message] = [toBlocks(text), messageFor(text)]
    if (
      countMessage(message) >= Math.max(shadowedTokenCount, sum(shadowed.map((node) => countMessage(messageIn(node)))))
    )
      refuse('the summary is no shorter than what it would replace')
    if (session.surface.replaceGeneration !== replaceGeneration)
      refuse('the messages changed while they were summarised')

    const shadowedRange = { start: shadowedSeqs[0]!, end: shadowedSeqs.at(-1)! }
    startSeq = session.append('compaction/start', bracket()).seq
    const facts = { compactionId, summary, shadowedRange, shadowedSeqs, shadowedTokenCount }
    const { seq } = session.append('compaction/summary', { ...facts, provider, model, usage })
    session.append('user/message', message, {
      surfaceOp: { op: 'replace', ...shadowedRange },
      // The summary may quote the task, so erasing the task must reach it.
      sourceEventSeqs: [startSeq, seq, ...task.map((node) => node.seq), ...shadowedSeqs],
    })
    session.append('compaction/end', bracket())
    return message
  } catch (error) {
    if (startSeq === undefined) {
      appendUsage(session, { provider, model }, usage)
      session.append('compaction/start', bracket())
    }
    session.append('compaction/end', { ...bracket(), error: failureOf(error).message })
    throw error
  }
}
