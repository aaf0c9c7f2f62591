// Keeps a step's request within the model's window: before it is sent if the limit is known, and otherwise after a refusal.
import type { RequestHeader } from '../events/shapes.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import {
  compact,
  type CompactionSetting,
  measure,
  usualWindowFor,
  warnOfFailedCompaction,
  wouldCut,
} from './compaction.ts'
import { kindOf, shareThatFits, statusOf } from './error-kinds.ts'
import type { Filter } from './long-results.ts'
import type { Model } from './model-call.ts'
import { limitsOf, neverAccepted } from './model-limits.ts'
import { omissionsByNode } from './omissions.ts'
import { summarizerWith } from './plain-requests.ts'
import type { StepContext } from './step.ts'
import type { Summarize } from './summarize.ts'
import { countNodes, fileTokensIn, headerTokens, sum } from './token-count.ts'

export interface OverflowOptions {
  readonly compaction: Exclude<CompactionSetting, false>
  readonly summaryModel: Model
  readonly filter: Filter | undefined
}

/** The limit that is remembered is this share of the smallest request that was refused. */
const LIMIT_SHARE = 0.9
/** After a refusal, the budget is this share of the limit, which leaves room for an error in the count. */
const BUDGET_SHARE = 0.75
/** If the provider states no numbers, new prompts with more than this share of a request are taken to be too long alone. */
const MOST_PROMPT_SHARE = 0.8
const LEAST_BUDGET = 100
/** No model's window is this small, so a refusal below it had another cause and must not set a limit. */
const LEAST_LIMIT = 500

export class Overflow {
  /** Whether the messages may have changed, or the application's filter has been shown others. */
  hasCompacted = false
  /** Whether a summary failed for another reason than its length. */
  hasFailed = false
  /** The most tokens of messages that the model is believed to take. It stays unknown if files were the cause. */
  limit = Infinity
  readonly #step: StepContext
  readonly #header: RequestHeader
  readonly #options: OverflowOptions
  #budget = Infinity
  #lastRefusal: unknown

  constructor(step: StepContext, header: RequestHeader, options: OverflowOptions) {
    this.#step = step
    this.#header = header
    this.#options = options
  }

  /** A budget that has its own `summarize` was applied before the step began, unless a result has to be cut. */
  async compactIfDue(knownLimit = Infinity): Promise<void> {
    const { budget = Infinity, summarize, countTokens } = this.#options.compaction
    const due = Math.min(knownLimit, budget)
    if (due === Infinity) return
    if (summarize && budget <= knownLimit && !wouldCut(this.#step.session, budget, countTokens)) return
    const { tokens, nodes } = measure(this.#step.session, countTokens)
    const total = sum(tokens)
    // A new prompt that is over the limit by itself will be refused whatever becomes of the history.
    if (total <= due || this.#unansweredTokens(nodes, tokens) > knownLimit / LIMIT_SHARE) return
    await this.#compact(due, due === knownLimit ? due * BUDGET_SHARE : undefined)
  }

  /**
   * Compacts after the model has refused a request as too long. Each further call compacts to half the size or less.
   * `wasPlain` says that the request already lacked the messages which the model has never accepted.
   */
  async compactAfter(refusal: unknown, wasPlain: boolean): Promise<'compacted' | 'unchanged' | 'cannot-help'> {
    const { session } = this.#step
    const { countTokens } = this.#options.compaction
    const { nodes, tokens } = measure(session, countTokens)
    const fixed = countTokens ? 0 : headerTokens(this.#header)
    const total = sum(tokens) + fixed
    const share = shareThatFits(refusal)
    if (refusal !== this.#lastRefusal) {
      // The count leaves out a prompt that the model has never accepted, though the refused request had it.
      const suspects = omissionsByNode(
        session.surfaceNodes,
        wasPlain ? [] : neverAccepted(limitsOf(session, this.#header.config)),
      )
      const { tokens: suspectTokens } = countNodes([...suspects.keys()], undefined, countTokens)
      const prompts = this.#unansweredTokens(nodes, tokens) + sum(suspectTokens)
      if (share === 0 || prompts > (total + sum(suspectTokens)) * (share ?? MOST_PROMPT_SHARE)) return 'cannot-help'
      const fileTokens = sum(nodes.map((node) => fileTokensIn(messageIn(node))))
      const isDueToFiles = fileTokens > (statusOf(refusal) === 413 ? 0 : total / 2)
      const limit = Math.max(LEAST_BUDGET, Math.floor((total * (share ?? 1) - fixed) * LIMIT_SHARE))
      if (!isDueToFiles && limit >= LEAST_LIMIT) this.limit = Math.min(this.limit, limit)
      this.#budget = Math.min(this.#budget, limit * BUDGET_SHARE * 2)
      this.#lastRefusal = refusal
    }
    this.#budget /= 2
    if (this.#budget < LEAST_BUDGET / 2 || this.hasFailed) return 'cannot-help'
    const { replaceGeneration } = session.surface
    await this.#compact(this.#budget, this.#budget)
    return session.surface.replaceGeneration === replaceGeneration ? 'unchanged' : 'compacted'
  }

  /** No summary can replace the prompts that follow the last answer. */
  #unansweredTokens(nodes: readonly SurfaceNode[], tokens: readonly number[]): number {
    const lastAnswer = lastAnswerIn(nodes)
    return sum(tokens.filter((_, index) => index > lastAnswer && messageIn(nodes[index]!).source.kind === 'user'))
  }

  /** A failure is a warning, because the request may fit all the same. */
  async #compact(budget: number, window: number | undefined): Promise<void> {
    const { session, signal, warn } = this.#step
    const { compaction, summaryModel, filter: given } = this.#options
    const filter: Filter | undefined =
      given &&
      ((messages) => {
        this.hasCompacted = true
        return given(messages)
      })
    const byOwnModel = summarizerWith(summaryModel, this.#header.config, window ?? usualWindowFor(budget))
    const summarize: Summarize = async (request) => {
      // A summary takes long, and readers should not have to wait for it to see the turn so far.
      await this.#step.checkpoint()
      return (compaction.summarize ?? byOwnModel)(request)
    }
    const keep =
      compaction.keep !== undefined && compaction.keep < budget / (window ? 2 : 1) ? compaction.keep : undefined
    try {
      if (await compact(session, { ...compaction, budget, keep, summarize, signal }, { window, filter }))
        this.hasCompacted = true
    } catch (error) {
      this.hasCompacted = true
      signal.throwIfAborted()
      if (kindOf(error) === 'too-long') return
      // The model itself is down. Its own error tells the framework whether to try the step again.
      if (!compaction.summarize && statusOf(error) !== undefined && kindOf(error) === 'outage') throw error
      this.hasFailed = true
      warnOfFailedCompaction(warn, session, error)
    }
  }
}
