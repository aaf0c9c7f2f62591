import {
  type Experimental_DownloadFunction as DownloadFunction,
  type ModelMessage,
  type ToolSet,
  wrapLanguageModel,
} from 'ai'
import { blocksOf } from '../../events/content.ts'
import { quote, refuse } from '../../events/errors.ts'
import { asJson, type Fields, fieldsOf, type JsonValue } from '../../events/json.ts'
import type { MessageSource } from '../../events/shapes.ts'
import type { Turnlog } from '../../open.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import { checkCanGoOn, checkNotBlank } from '../../recorder/prompts.ts'
import type { Reply } from '../../recorder/model-call.ts'
import { providerMessages } from '../../recorder/provider-messages.ts'
import type { ToolRequest } from '../../recorder/tool-call.ts'
import type { Turn } from '../../recorder/turn.ts'
import type { Session } from '../../session/session.ts'
import { ABORT_GRACE_MS, untilAborted } from '../../store/abort.ts'
import { Files } from './files.ts'
import { toModelMessages } from './from-blocks.ts'
import { type Ask, recordedModel, type SdkModel, type Step } from './recorded-model.ts'
import { recordedTools, type RunCall } from './recorded-tools.ts'
import { EVERY_URL, mayHaveLinks, withMessages } from './step-prompt.ts'
import { kept, toBlocks, toToolOutput } from './to-blocks.ts'
import { APPROVALS, type Waiting, waitingIn } from './waiting.ts'

interface StepOptions {
  readonly model: SdkModel
  readonly messages: ModelMessage[]
  readonly stepNumber: number
  readonly responseMessages: ModelMessage[]
}

/** What this adapter reads of the options of `generateText`, `streamText` and an agent's call. */
export interface CallSettings {
  readonly prompt?: string | ModelMessage[]
  readonly messages?: ModelMessage[]
  readonly tools?: ToolSet
  readonly prepareStep?: (options: StepOptions) => unknown
  readonly experimental_download?: DownloadFunction
}

const partsOf = (messages: readonly ModelMessage[], role: string): Fields[] =>
  messages.filter((message) => message.role === role).flatMap(blocksOf)

function newMessagesIn({ prompt, messages }: CallSettings): ModelMessage[] {
  if (prompt !== undefined && messages !== undefined) refuse('give a prompt or messages, not both')
  const given: ModelMessage[] =
    typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : (prompt ?? messages ?? [])
  for (const { role, content } of given) {
    if (role === 'user') checkNotBlank(content)
    if (role === 'system') refuse('give system messages as instructions')
    if (role !== 'user' && role !== 'tool')
      refuse(`give only the new user or tool message, and none with the role ${quote(role)}: the history is in the log`)
  }
  return given
}

/** One call of the SDK, recorded as one turn. Each step's messages are built from the log, and never kept beside it. */
export class RecordedCall {
  readonly #log: Turnlog
  readonly #session: Session
  readonly #files: Files
  readonly #signal: AbortSignal | undefined
  readonly #compaction: Omit<CompactOptions, 'signal'> | undefined
  #turn: Turn | undefined
  #answering: Promise<Reply | undefined> = Promise.resolve(undefined)
  /** The last answer's calls that no tool has taken up. */
  #open = new Map<unknown, ToolRequest>()
  #waiting: Waiting = { calls: [], parts: [] }
  /** What the SDK made of the last step. */
  #produced: readonly ModelMessage[] = []
  #closing: Promise<void> | undefined

  constructor(
    log: Turnlog,
    session: Session,
    signal: AbortSignal | undefined,
    compaction: Omit<CompactOptions, 'signal'> | undefined,
  ) {
    this.#compaction = compaction
    this.#log = log
    this.#session = session
    this.#files = new Files(log.blobs, session.id)
    this.#signal = signal
  }

  /** Opens the turn with the new messages, and gives the settings to hand to the SDK. */
  async begin<Settings extends CallSettings>(settings: Settings): Promise<Settings> {
    const given = newMessagesIn(settings)
    const replies = partsOf(given, 'tool')
    if (given.length === 0) checkCanGoOn(this.#session)
    await this.#compact()
    if (replies.length > 0) this.#waiting = await waitingIn(this.#session)
    this.#open = new Map(this.#waiting.calls.map((call) => [call.id, call]))
    const isAwaited = (reply: Fields): boolean =>
      reply.type === 'tool-result'
        ? this.#open.has(reply.toolCallId)
        : this.#waiting.parts.some(({ approvalId }) => approvalId && approvalId === reply.approvalId)
    if (replies.length > 0 && !replies.some(isAwaited)) refuse('no call is waiting for that approval or result')
    const approvals = replies.filter((reply) => reply.type === 'tool-approval-response' && isAwaited(reply))
    const prompts = await Promise.all(
      given
        .filter(({ role }) => role === 'user')
        .map(async ({ content, providerOptions }) => ({
          content: typeof content === 'string' ? content : await toBlocks(content, this.#files),
          source: asJson({ kind: 'user', providerOptions }) as MessageSource,
        })),
    )

    const turn = (this.#turn = this.#log.recorder(this.#session).begin({ signal: this.#signal }))
    await this.#adopt(replies.filter(isAwaited))
    for (const { content, source } of prompts) turn.user(content, source)
    const history = await this.#history(this.#session.requestHeader()?.config.provider ?? '')
    // This is how the SDK is asked to run approved calls before its first step.
    const resumed = [
      ...history.slice(
        0,
        history.findLastIndex(({ role }) => role === 'assistant'),
      ),
      { role: 'assistant', content: this.#waiting.parts },
      { role: 'tool', content: approvals },
    ]
    return {
      ...settings,
      prompt: undefined,
      experimental_download: undefined,
      messages: approvals.length > 0 ? resumed : history,
      tools: settings.tools && recordedTools(settings.tools, this.#runCall),
      prepareStep: (options: StepOptions) => this.#prepareStep(options, settings),
    }
  }

  noteStep(messages: readonly ModelMessage[]): void {
    this.#produced = messages
  }

  /** Ends the turn and releases the session. Only the first call counts. */
  close(failure?: { readonly error: unknown }): Promise<void> {
    const release = (): Promise<void> =>
      untilAborted(this.#log.sessions.release(this.#session), this.#signal, ABORT_GRACE_MS)
    return (this.#closing ??= this.#endTurn(failure).finally(release))
  }

  readonly #ask: Ask = async (settings, model) => {
    const before = this.#answering
    const answering = before.catch(() => {}).then(() => this.#turn!.model(settings, model))
    this.#answering = answering.then((reply) => {
      this.#open = new Map(reply.toolCalls.map((call) => [call.id, call]))
      return reply
    })
    return this.#answering as Promise<Reply>
  }

  readonly #runCall: RunCall = async (id, work) => {
    await this.#answering
    const call = this.#open.get(id) ?? refuse(`the call ${quote(id)} is not in the log, so its tool was not run`)
    this.#open.delete(id)
    await this.#turn!.tool(call, async ({ signal }) => toToolOutput(await work(signal), this.#files))
  }

  #compact(): Promise<void> {
    return this.#log.recorder(this.#session).tryToCompact(this.#compaction, this.#signal)
  }

  #history(provider: string): Promise<ModelMessage[]> {
    return toModelMessages(providerMessages(this.#session, { provider }), provider, this.#files)
  }

  /** Stores the results that no tool of ours gave: the client's, and the SDK's for a denied or invalid call. */
  async #adopt(parts: readonly Fields[]): Promise<void> {
    const isForProvider = ({ toolCallId, approvalId }: Fields): boolean => {
      const id = toolCallId ?? this.#waiting.parts.find((part) => part.approvalId === approvalId)?.toolCallId
      return this.#waiting.parts.some((part) => part.providerExecuted && part.toolCallId === id)
    }
    for (const part of parts) {
      if (part.type === 'tool-result' && this.#open.has(part.toolCallId))
        await this.#runCall(part.toolCallId as string, async () => part.output)
      else if (isForProvider(part))
        this.#turn!.user([kept({ ...part, providerExecuted: true })], {
          kind: 'plugin',
          plugin: 'ai-sdk',
          role: 'tool',
        } as MessageSource)
    }
  }

  async #prepareStep(
    options: StepOptions,
    { prepareStep, experimental_download: download }: CallSettings,
  ): Promise<Fields> {
    await this.#adopt(partsOf(options.stepNumber === 0 ? options.responseMessages : this.#produced, 'tool'))
    this.#produced = []
    this.#waiting = { calls: [], parts: [] }
    if (options.stepNumber > 0) await this.#compact()
    const history = await this.#history(options.model.provider)
    const chosen = fieldsOf(await prepareStep?.({ ...options, messages: history }))
    if (typeof chosen.model === 'string')
      refuse('prepareStep must give a model object, such as gateway(id), and not an id')
    const model = chosen.model ? wrapLanguageModel({ model: chosen.model as SdkModel, middleware: {} }) : options.model
    const own = chosen.messages as ModelMessage[] | undefined
    const messages = own ?? (model.provider === options.model.provider ? history : await this.#history(model.provider))
    const hasLinks = mayHaveLinks(messages)
    const optionsFor: Step['optionsFor'] = async (request, given) => {
      if (!request.isSecondTry) return hasLinks ? withMessages(model, given, messages, download) : given
      const lighter = await toModelMessages(request.messages, model.provider, this.#files)
      // What the application keeps from the model must be kept from it the second time too.
      const again =
        own && (fieldsOf(await prepareStep?.({ ...options, messages: lighter })).messages as typeof own | undefined)
      return withMessages(model, given, again ?? lighter, download)
    }
    const step = { ask: this.#ask, files: this.#files, supportedUrls: hasLinks ? EVERY_URL : undefined, optionsFor }
    return { ...chosen, messages, model: recordedModel(model, step) }
  }

  async #endTurn(failure: { readonly error: unknown } | undefined): Promise<void> {
    const turn = this.#turn
    if (!turn) return
    if (failure || turn.signal.aborted) return void (await turn.fail(failure?.error))
    try {
      const reply = await this.#answering
      await this.#adopt(partsOf(this.#produced, 'tool'))
      const asked = partsOf(this.#produced, 'assistant')
      const callOf = ({ toolCallId }: Fields): Fields | undefined =>
        asked.find((part) => part.type === 'tool-call' && part.toolCallId === toolCallId)
      const parts = asked
        .filter((part) => part.type === 'tool-approval-request' && !part.isAutomatic && callOf(part))
        .flatMap((request) => [callOf(request), request])
      if (parts.length > 0)
        this.#session.append(APPROVALS as string, asJson({ parts }) as JsonValue, { ignorable: true })
      const waits = parts.length > 0 || (this.#open.size > 0 && reply?.finishReason !== 'max-tokens')
      await turn.end(waits ? { kind: 'blocked' } : undefined)
    } catch (error) {
      await turn.fail(error)
      throw error
    }
  }
}
