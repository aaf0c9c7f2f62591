// Sends one step's request, and mends it if the model refuses it.
import { quote } from '../events/errors.ts'
import { asJson, fieldsOf, type JsonValue } from '../events/json.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { untilAborted } from '../store/abort.ts'
import { kindOf, statusOf } from './error-kinds.ts'
import { explained, failureOf } from './failures.ts'
import type { Model, Reply } from './model-call.ts'
import { limitsOf, logLeftOut, type ModelLimits, neverAccepted, standingIn, updateLimits } from './model-limits.ts'
import { type Change, hasFiles, wholeTextOf } from './notices.ts'
import { isAbout, type Omission, omissionsByNode, plainForms, possibleOmissions, smallestFirst } from './omissions.ts'
import { Overflow } from './overflow.ts'
import { signerOf } from './provider-quirks.ts'
import { isOwnAnswer } from './replacements.ts'
import { buildRequest, differenceOf, piecesOf, REQUEST_EVENT } from './request.ts'
import type { RequestSettings, StepContext } from './step.ts'
import { taskOf } from './summary-spans.ts'

/** A request that is still too long after this many rounds of compaction, each to half the size or less, is given up. */
const MOST_ROUNDS = 8

/** One step's request, with every try that it takes. */
class StepRequest {
  readonly #step: StepContext
  readonly #header: RequestHeader
  readonly #options: RequestSettings
  readonly #model: Model
  readonly #limits: ModelLimits
  readonly #overflow: Overflow | undefined
  /** What every try leaves out. */
  readonly #omissions: readonly Omission[]
  /** Why the latest try failed. */
  #refusal: { readonly error: unknown } | undefined
  /** The ids of what was sent, if the application only chose among the log's messages. The others cannot be the cause. */
  #sentIds: ReadonlySet<string> | undefined
  /** The texts of the first try, if the application changed its messages. */
  #sentTexts: ReadonlySet<string> | undefined

  constructor(step: StepContext, header: RequestHeader, options: RequestSettings, model: Model) {
    this.#step = step
    this.#header = header
    this.#options = options
    this.#model = model
    const standing = standingIn(step.session, header.config, step.call.at.turn)
    const { cure } = (this.#limits = { ...limitsOf(step.session, header.config), standing })
    const known = [...standing, ...(cure?.turn === step.call.at.turn ? cure.omissions : [])]
    const task = known.length > 0 ? taskOf(step.session) : []
    this.#omissions = known.filter((omission) => !task.some((node) => isAbout(omission, node)))
    const { compaction = {}, summaryModel = model, edit } = options
    const filter = edit && ((messages: Message[]) => edit(messages, { isSecondTry: false, isRebuilt: true }))
    this.#overflow = compaction ? new Overflow(step, header, { compaction, summaryModel, filter }) : undefined
  }

  async send(): Promise<Reply> {
    await this.#overflow?.compactIfDue(this.#limits.tokens)
    const reply = (await this.#try([], this.#withoutOldCure())) ?? (await this.#mend())
    if (reply) return reply
    const { cure } = limitsOf(this.#step.session, this.#header.config)
    if (cure) updateLimits(this.#step.session, this.#header.config, { cure: { ...cure, counts: false } })
    throw explained(this.#refusal?.error)
  }

  async #mend(): Promise<Reply | undefined> {
    // A summary would take files from the model for good, so a request that may have too many bytes first goes without them.
    const mayBeDueToFiles = statusOf(this.#refusal?.error) === 413 && this.#step.session.surfaceNodes.some(hasFiles)
    if (!mayBeDueToFiles)
      return (await this.#tryCompacted()) ?? (await this.#tryPlain()) ?? this.#tryPlainAndCompacted()
    return (await this.#tryPlain()) ?? (taskOf(this.#step.session).some(hasFiles) ? undefined : this.#tryCompacted())
  }

  /** Once the whole request is accepted in a later turn, the refusal before it no longer counts. */
  #withoutOldCure(): ModelLimits {
    return this.#limits.cure?.turn === this.#step.call.at.turn ? {} : { cure: undefined }
  }

  /** For a request that is still too long in its plainest form, as when a refused prompt comes to a chat that is nearly full. */
  async #tryPlainAndCompacted(): Promise<Reply | undefined> {
    const { session } = this.#step
    const form = this.#possibleOmissions()
    if (!this.#overflow || form.length === 0 || kindOf(this.#refusal?.error) !== 'too-long') return undefined
    // Compaction reads from the log which messages it is to count and summarise as notices.
    updateLimits(session, this.#header.config, this.#cureBy(form, false))
    return this.#tryCompacted(form)
  }

  #cureBy(form: readonly Omission[], counts: boolean): ModelLimits {
    const [{ cure }, { turn }] = [this.#limits, this.#step.call.at]
    return { cure: { turn, omissions: [...(cure?.turn === turn ? cure.omissions : []), ...form], counts } }
  }

  async #tryCompacted(form: readonly Omission[] = []): Promise<Reply | undefined> {
    const overflow = this.#overflow
    for (let round = 0; overflow && round < MOST_ROUNDS && kindOf(this.#refusal?.error) === 'too-long'; round++) {
      const outcome = await overflow.compactAfter(this.#refusal?.error, form.length > 0)
      if (outcome === 'cannot-help') break
      if (outcome === 'unchanged') continue
      const tokens = Math.min(overflow.limit, this.#limits.tokens ?? Infinity)
      const learned = form.length > 0 ? this.#cureBy(form, false) : this.#withoutOldCure()
      const reply = await this.#try(form, { ...learned, ...(tokens < Infinity && { tokens }) })
      if (reply) return reply
    }
    return undefined
  }

  async #tryPlain(): Promise<Reply | undefined> {
    const { session, call, warn } = this.#step
    const { standing = [], cure } = this.#limits
    const { turn } = call.at
    const cause = this.#refusal?.error
    const { message: why } = failureOf(cause)
    // If the summary failed, the refusal may be due to that outage alone.
    const counts = !this.#overflow?.hasFailed
    const isSecondInRow = counts && cure?.counts === true && cure.turn !== turn
    const possible = this.#possibleOmissions()
    const mayBeTransient = statusOf(cause) === 403 || statusOf(cause) === 404
    for (const form of isSecondInRow ? smallestFirst(possible) : plainForms(possible, mayBeTransient)) {
      const learned = isSecondInRow ? { standing: [...standing, ...form], cure: undefined } : this.#cureBy(form, counts)
      const reply = await this.#try(form, learned)
      if (!reply) continue
      const count = new Set(form.map(({ seq }) => seq)).size
      const scope = isSecondInRow ? 'from now on, for this model' : 'in this turn'
      const message = `a request of session ${quote(session.id)} was refused (${why}), so ${count} of its messages are sent in a plain form ${scope}`
      if (count > 0) warn({ code: 'TURNLOG_CONTENT_LEFT_OUT', message, cause })
      return reply
    }
    return undefined
  }

  /** The task stays, because it must fail if it is the cause. So does the turn's own reasoning, which its calls need. */
  #possibleOmissions(): Omission[] {
    const { session, isOfThisTurn } = this.#step
    const nodes = session.surfaceNodes
    const task = new Set(taskOf(session))
    const signer = signerOf(this.#header.config)
    const mayChange = (node: SurfaceNode, change: Change): boolean => {
      const { id, source } = messageIn(node)
      if (this.#sentIds?.has(id) === false || task.has(node)) return false
      if (isOfThisTurn(node) && node.type !== 'tool/result') return false
      return change !== 'unsigned' || isOwnAnswer(fieldsOf(source), signer)
    }
    return possibleOmissions({
      nodes,
      made: this.#omissions,
      neverAccepted: neverAccepted(this.#limits),
      since: session.seq,
      isOfThisTurn,
      mayChange,
      wasRewritten: (node) => this.#sentTexts?.has(wholeTextOf(messageIn(node)).toWellFormed()) === false,
    })
  }

  /**
   * Sends the request once it is durable, and resolves to `undefined` if it is refused. `learned` is stored if it is
   * accepted. An outage, or a failure after some output, is thrown.
   */
  async #try(added: readonly Omission[], learned: ModelLimits): Promise<Reply | undefined> {
    const { session, call, files, signal } = this.#step
    const { settings: given, edit } = this.#options
    const omissions = [...this.#omissions, ...added]
    const isSecondTry = this.#refusal !== undefined
    const changes = differenceOf(session.surfaceNodes, omissions)
    const isRebuilt = isSecondTry || changes.since !== undefined || this.#overflow?.hasCompacted === true
    const settings = given && Object.keys(given).length > 0 ? given : undefined
    const known = { settings, failure: this.#refusal && failureOf(this.#refusal.error), ...changes }
    const request = buildRequest(session.surfaceNodes, this.#header, known)
    const byId = [...omissionsByNode(session.surfaceNodes, omissions).values()].map(
      (each) => [each[0]!.id, each.map(({ change }) => change)] as const,
    )
    const context = { isSecondTry, isRebuilt, changes: new Map(byId) }
    const editing = async (): Promise<readonly Message[]> => edit!([...request.messages], context)
    const messages = edit ? [...(await untilAborted(editing(), signal))] : request.messages
    const difference = { ...known, messages: piecesOf(request.messages, messages) }
    const isSelection = difference.messages?.every((piece) => !('role' in piece))
    this.#sentIds = isSelection ? new Set(messages.map(({ id }) => id)) : undefined
    if (difference.messages && !isSecondTry) this.#sentTexts = new Set(messages.map(wholeTextOf))
    if (Object.values(difference).some(Boolean))
      session.append(REQUEST_EVENT, asJson({ ...call.at, ...difference }) as JsonValue, { ignorable: true })
    call.beforeOutput = () => {
      const { standing } = { ...this.#limits, ...learned }
      updateLimits(session, this.#header.config, { ...learned, standing: standing?.length ? standing : undefined })
      logLeftOut(session, omissions)
    }
    await this.#step.checkpoint()
    const ask = async (): Promise<Reply> =>
      call.record(await this.#model({ ...request, messages, files, signal, ...(isSecondTry && { isSecondTry }) }))
    try {
      return await untilAborted(ask(), signal)
    } catch (error) {
      if (call.hasOutput || signal.aborted || kindOf(error) === 'outage') throw explained(error)
      this.#refusal = { error }
      call.restart()
      return undefined
    }
  }
}

/** Sends a step's request. If it is refused, it is compacted or put in a plainer form, and sent again. */
export const sendRequest = (
  step: StepContext,
  header: RequestHeader,
  settings: RequestSettings,
  model: Model,
): Promise<Reply> => new StepRequest(step, header, settings, model).send()
