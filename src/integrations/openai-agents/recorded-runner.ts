import {
  type Agent,
  type AgentInputItem,
  type CallModelInputFilter,
  type Model,
  type RunConfig,
  Runner,
  RunContext,
  RunState,
  RunToolApprovalItem,
  StreamedRunResult,
  type StreamRunOptions,
} from '@openai/agents-core'
import type { ChatRun } from '../../chat/chat-run.ts'
import { refuse } from '../../events/errors.ts'
import { fieldsOf } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import type { RecoveryPlan } from '../../recorder/recovery-plan.ts'
import type { Session } from '../../session/session.ts'
import { messageIn } from '../../session/surface.ts'
import { ABORT_GRACE_MS, untilAborted } from '../../store/abort.ts'
import { toolGraceFor } from '../../store/open-turns.ts'
import { endTurn, type Outcome, type State } from './end-turn.ts'
import { announceGuardrails, isGuarded } from './guardrails.ts'
import { itemsIn } from './history.ts'
import { ItemTurn } from './item-turn.ts'
import { approvalIdOf, pausedIn } from './paused.ts'
import { recordedAgent } from './recorded-agent.ts'
import { providerOf, recordedModel, type Recording, recordings } from './recorded-model.ts'
import { agentAtWork, resumptionOf } from './recovery.ts'
import { RunInput } from './run-input.ts'

export type RunOptions = Partial<StreamRunOptions<unknown, Agent>>

// oxlint-disable-next-line no-explicit-any -- This is the SDK's own bound for an agent with any context and output.
export type AnyAgent = Agent<any, any>

export function checkUsesLog({ session, conversationId, previousResponseId }: RunOptions): void {
  if (session || conversationId || previousResponseId)
    refuse('the history is in the log, so a run takes no session, conversationId or previousResponseId')
}

/** A turn that is open, and what the SDK is to be started with. */
export interface Start {
  /** Takes the place of the caller's context, and holds verdicts. */
  readonly context?: RunContext<unknown>
  readonly recording: Recording
  readonly agent: Agent
  readonly input: AgentInputItem[] | State
  /** The ids of the messages that a guardrail's verdict leaves alone. */
  readonly earlierIds: ReadonlySet<string>
}

function recordingRunner(config: Partial<RunConfig> = {}): Runner {
  const { modelProvider } = new Runner(config).config
  const runner = new Runner({
    ...config,
    model: typeof config.model === 'object' ? recordedModel(config.model) : config.model,
    modelProvider: { getModel: async (name) => recordedModel(await modelProvider.getModel(name), name) },
  })
  runner.on('agent_tool_end', (_context, _agent, tool, output, { toolCall }) => {
    // A result with a file in it waits for the SDK's own form, so that the file is stored once.
    if (tool.type !== 'function' || /^\[?\{.*"type":"(image|file)"/s.test(output)) return
    recordings.getStore()?.items.answerEarly(String(fieldsOf(toolCall).callId), output)
  })
  runner.on('agent_handoff', (_context, from) => {
    const recording = recordings.getStore()
    const hasFilter =
      config.handoffInputFilter || from.handoffs.some((handoff) => 'inputFilter' in handoff && handoff.inputFilter)
    if (recording && hasFilter) recording.input.noteFilteredHandoff()
  })
  return runner
}

export interface Verdict {
  readonly callId: string
  readonly approved: boolean
  readonly reason: string | undefined
}

function recordVerdicts(items: ItemTurn, state: State): void {
  for (const { name: toolName = '', rawItem } of state.getInterruptions()) {
    const callId = approvalIdOf({ rawItem })
    const approved = state._context.isToolApproved({ toolName, callId })
    if (approved !== undefined) items.approval(callId, approved, state._context.getRejectionMessage(toolName, callId))
  }
}

/** The SDK's runner, with each of its runs recorded as a turn. */
export class RecordedRunner {
  readonly runner: Runner
  readonly #log: Turnlog
  readonly #config: Partial<RunConfig>
  readonly #provider: string | undefined

  constructor(log: Turnlog, config: Partial<RunConfig> = {}, provider?: string) {
    this.runner = recordingRunner(config)
    this.#log = log
    this.#config = config
    this.#provider = provider
  }

  /** Opens the turn with the new input. */
  async begin(run: ChatRun, agent: Agent, input: AgentInputItem[] | State, options: RunOptions): Promise<Start> {
    const { session } = run
    const earlierIds = new Set(session.surfaceNodes.map((node) => messageIn(node).id))
    const paused = input instanceof RunState ? await pausedIn(session.timeline) : undefined
    if (!(input instanceof RunState)) {
      const prompts = input.flatMap((item) => ('role' in item && item.role === 'user' ? [item.content] : []))
      await run.prepare({ prompts, hasOtherInput: input.length > 0 })
    } else if (paused?.itemCount !== input.history.length) refuse('that run is not waiting for approval')
    const provider = await this.#providerFor(agent, session)
    const items = new ItemTurn(run)
    if (input instanceof RunState) {
      recordVerdicts(items, input)
      await items.startCalls()
    } else await items.add(input, { provider, model: 'unknown' })
    const { recording, history } = await this.#recordingOf(items, provider, options)
    if (paused && !paused.isWhole) recording.input.noteFilteredHandoff()
    return { recording, agent, input: input instanceof RunState ? input : history, earlierIds }
  }

  /** Opens a turn with verdicts on calls whose run has no saved state, as after an import or an erasure. */
  async beginWithVerdicts(
    run: ChatRun,
    first: Agent,
    verdicts: readonly Verdict[],
    options: RunOptions,
  ): Promise<Start> {
    const nodes = run.session.surfaceNodes
    const agent = agentAtWork(first, nodes)
    const earlierIds = new Set(nodes.map((node) => messageIn(node).id))
    const provider = await this.#providerFor(agent, run.session)
    const items = new ItemTurn(run)
    const context = options.context instanceof RunContext ? options.context : new RunContext(options.context)
    const canned = [...run.openCalls.values()].map(
      ({ id: callId, name, arguments: text }) => ({ type: 'function_call', callId, name, arguments: text }) as const,
    )
    for (const { callId, approved, reason } of verdicts) {
      const call = canned.find((each) => each.callId === callId) ?? refuse('that call is not waiting for approval')
      const request = new RunToolApprovalItem(call, recordedAgent(agent))
      if (approved) context.approveTool(request)
      else context.rejectTool(request, { message: reason })
      items.approval(callId, approved, reason)
    }
    const { recording, history } = await this.#recordingOf(items, provider, options)
    const input = history.filter((item) => !run.openCalls.has(String(fieldsOf(item).callId)))
    return { recording: { ...recording, canned, skipsInputGuardrails: true }, agent, input, earlierIds, context }
  }

  /** Opens the turn that continues an interrupted one. */
  async beginRecovery(run: ChatRun, first: Agent, plan: RecoveryPlan, options: RunOptions): Promise<Start> {
    const { agent, calls, canned, hasPassedGuardrails, earlierIds } = resumptionOf(first, run.session, plan)
    const provider = await this.#providerFor(agent, run.session)
    const items = new ItemTurn(run, [...calls.approved, ...calls.undecided])
    await run.continueFrom(plan, calls)
    const { recording, history } = await this.#recordingOf(items, provider, options)
    // Requests are made from the log. This is only what the input guardrails judge, and what a handoff's filter is given.
    const input = hasPassedGuardrails
      ? history.filter((item) => !run.openCalls.has(String(fieldsOf(item).callId)))
      : history.slice(0, history.findLastIndex((item) => 'role' in item && item.role === 'user') + 1)
    return { recording: { ...recording, canned, skipsInputGuardrails: hasPassedGuardrails }, agent, input, earlierIds }
  }

  /** Runs the SDK, and ends the turn however that ends. `onCancelled` is called if the reader of a stream cancels it. */
  async run(
    { recording, agent, input, earlierIds, ...given }: Start,
    options: RunOptions,
    onCancelled?: () => void,
  ): Promise<unknown> {
    const { run } = recording.items
    const ending = (outcome: Outcome) => (): Promise<void> => endTurn(recording, earlierIds, outcome)
    const fail = (error: unknown, state = fieldsOf(error).state as State | undefined): Promise<never> =>
      run.fail(error, ending({ error, state }))

    const callModelInputFilter: CallModelInputFilter = async (asked) => {
      const provider = await this.#providerFor(asked.agent, run.session)
      const modelData = recording.canned
        ? asked.modelData
        : await recording.input.forStep(asked, { provider, model: this.#modelNameFor(asked.agent) })
      if (!recording.canned && isGuarded(asked.agent, this.#config)) announceGuardrails(run.session, asked.agent)
      recording.agent = asked.agent.name
      recording.isExpected = true
      return modelData
    }
    // One signature stands for both kinds of run, which the result is asked about below.
    const sdkOptions = { ...options, ...given, callModelInputFilter, signal: run.signal } as StreamRunOptions<
      unknown,
      Agent
    >
    const result: { state: State } = await recordings
      .run(recording, async () => this.runner.run(recordedAgent(agent), input, sdkOptions))
      .catch(fail)
    const { state } = result
    if (!(result instanceof StreamedRunResult)) return run.close(ending({ state })).then(() => result)
    const streamed = result
    // The SDK waits for a tool that ignores its signal, and such a tool must not keep a stopped run's session.
    const completed = untilAborted(result.completed, run.signal, (reason) => toolGraceFor(reason, ABORT_GRACE_MS))
      .catch((error: unknown) =>
        run.signal.aborted && error === run.signal.reason ? undefined : Promise.reject(error),
      )
      .finally(() => streamed.cancelled && onCancelled?.())
      .then(
        () => run.close(ending({ state })),
        (error: unknown) => fail(error, state),
      )
    // As with the SDK's own promise, a caller who reads only the stream meets the error there.
    completed.catch(() => {})
    return Object.defineProperty(result, 'completed', { value: completed })
  }

  async #providerFor(agent: Pick<Agent, 'model'>, session: Session): Promise<string> {
    const { model = '', modelProvider } = this.runner.config
    const chosen: string | Model = agent.model || model
    return (
      this.#provider ?? providerOf(typeof chosen === 'string' ? await modelProvider.getModel(chosen) : chosen, session)
    )
  }

  #modelNameFor(agent: Pick<Agent, 'model'>): string | undefined {
    const chosen = agent.model || this.runner.config.model
    return typeof chosen === 'string' ? chosen : undefined
  }

  async #recordingOf(
    items: ItemTurn,
    provider: string,
    options: RunOptions,
  ): Promise<{ recording: Recording; history: AgentInputItem[] }> {
    const history = await itemsIn(this.#log, items.run.session.surfaceNodes, provider)
    items.know(history)
    const input = new RunInput(items, {
      filter: options.callModelInputFilter ?? this.#config.callModelInputFilter,
      omitsReasoningIds: (options.reasoningItemIdPolicy ?? this.#config.reasoningItemIdPolicy) === 'omit',
    })
    const callIds = new Set(history.map(({ callId }) => String(callId)))
    const recording = { items, input, provider: this.#provider, callIds, isExpected: false }
    return { recording, history: history as AgentInputItem[] }
  }
}
