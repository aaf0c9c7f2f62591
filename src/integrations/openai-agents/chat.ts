import {
  type Agent,
  type AgentInputItem,
  type CallModelInputFilter,
  type Model,
  type RunConfig,
  Runner,
  RunState,
  type Session as AgentsSession,
  StreamedRunResult,
  type StreamRunOptions,
} from '@openai/agents-core'
import { refuse } from '../../events/errors.ts'
import { fieldsOf } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import type { Session } from '../../session/session.ts'
import { messageIn } from '../../session/surface.ts'
import { ChatRun, type ChatRunOptions } from '../adapter/chat-run.ts'
import { endTurn, type Outcome, type State } from './end-turn.ts'
import { historyOf, itemsIn } from './history.ts'
import { ItemTurn } from './item-turn.ts'
import { pausedIn } from './paused.ts'
import { recordedAgent } from './recorded-agent.ts'
import { providerOf, recordedModel, type Recording, recordings } from './recorded-model.ts'
import { RunInput } from './run-input.ts'

export interface ChatOptions extends ChatRunOptions {
  /** As for `new Runner(config)`. */
  readonly config?: Partial<RunConfig>
  /** Names who signs the reasoning. Default: the kind of model. */
  readonly provider?: string
}

export interface Chat {
  /** The SDK's `run`, recorded as a turn. Give it only the new input: the history is in the log. */
  readonly run: Runner['run']
  /** Listens to the runner's hooks. */
  readonly on: Runner['on']
  /** The run that awaits approval, if one does, from this process or another. */
  // oxlint-disable-next-line no-explicit-any
  paused<A extends Agent<any, any>>(agent: A): Promise<RunState<undefined, A> | undefined>
  readonly session: AgentsSession
}

type RunOptions = Partial<StreamRunOptions<unknown, Agent>>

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
    if (recording && hasFilter) recording.input.wasFilteredByHandoff = true
  })
  return runner
}

function recordVerdicts(items: ItemTurn, state: State): void {
  for (const { name: toolName = '', rawItem } of state.getInterruptions()) {
    const callId = String(fieldsOf(rawItem).callId ?? rawItem.id)
    const approved = state._context.isToolApproved({ toolName, callId })
    if (approved !== undefined) items.approval(callId, approved, state._context.getRejectionMessage(toolName, callId))
  }
}

/** Makes the runs of the OpenAI Agents SDK crash-safe, in the session with this id. Runs for one id take turns. */
export function crashSafe(log: Turnlog, id: string, { config, provider, ...runOptions }: ChatOptions = {}): Chat {
  const runner = recordingRunner(config)

  async function providerFor(agent: Pick<Agent, 'model'>, session: Session): Promise<string> {
    const chosen: string | Model = agent.model || (runner.config.model ?? '')
    return (
      provider ??
      providerOf(typeof chosen === 'string' ? await runner.config.modelProvider.getModel(chosen) : chosen, session)
    )
  }

  /** Opens the turn with the new input, and gives the history that the SDK is to start from. */
  async function begin(
    run: ChatRun,
    agent: Agent,
    input: AgentInputItem[] | State,
    options: RunOptions,
  ): Promise<{ recording: Recording; history: AgentInputItem[] }> {
    const { session } = run
    const paused = input instanceof RunState ? await pausedIn(session.timeline) : undefined
    if (!(input instanceof RunState)) {
      const prompts = input.flatMap((item) => ('role' in item && item.role === 'user' ? [item.content] : []))
      await run.prepare({ prompts, hasOtherInput: input.length > 0 })
    } else if (paused?.itemCount !== input.history.length) refuse('that run is not waiting for approval')
    const name = await providerFor(agent, session)
    const items = new ItemTurn(run)
    if (input instanceof RunState) {
      recordVerdicts(items, input)
      await items.startCalls()
    } else await items.add(input, { provider: name, model: 'unknown' })
    const history = await itemsIn(log, session.surfaceNodes, name)
    items.know(history)

    const runInput = new RunInput(items, {
      filter: options.callModelInputFilter ?? config?.callModelInputFilter,
      omitsReasoningIds: (options.reasoningItemIdPolicy ?? config?.reasoningItemIdPolicy) === 'omit',
    })
    runInput.wasFilteredByHandoff = paused !== undefined && !paused.isWhole
    const callIds = new Set(history.map(({ callId }) => String(callId)))
    return {
      recording: { items, input: runInput, provider, callIds, isExpected: false },
      history: history as AgentInputItem[],
    }
  }

  async function recordedRun(
    agent: Agent,
    given: string | AgentInputItem[] | State,
    options: RunOptions = {},
  ): Promise<unknown> {
    if (options.session || options.conversationId || options.previousResponseId)
      refuse('the history is in the log, so a run takes no session, conversationId or previousResponseId')
    const input = typeof given === 'string' ? [{ type: 'message', role: 'user', content: given } as const] : given
    const cancelled = new AbortController()
    const run = await ChatRun.acquire(
      log,
      id,
      runOptions,
      AbortSignal.any([cancelled.signal, options.signal ?? cancelled.signal]),
    )
    const start = async (): Promise<{ recording: Recording; history: AgentInputItem[]; earlierIds: Set<string> }> => {
      const earlierIds = new Set(run.session.surfaceNodes.map((node) => messageIn(node).id))
      return { ...(await begin(run, agent, input, options)), earlierIds }
    }
    const { recording, history, earlierIds } = await start().catch((error: unknown) => run.fail(error))
    const ending = (outcome: Outcome) => (): Promise<void> => endTurn(recording, earlierIds, outcome)
    const fail = (error: unknown, state = fieldsOf(error).state as State | undefined): Promise<never> =>
      run.fail(error, ending({ error, state }))

    const callModelInputFilter: CallModelInputFilter = async (asked) => {
      const modelData = await recording.input.forStep(asked, await providerFor(asked.agent, run.session))
      recording.agent = asked.agent.name
      recording.isExpected = true
      return modelData
    }
    // One signature stands for both kinds of run, which the result is asked about below.
    const sdkOptions = { ...options, callModelInputFilter } as StreamRunOptions<unknown, Agent>
    const result: { state: State } = await recordings
      .run(recording, async () =>
        runner.run(recordedAgent(agent), input instanceof RunState ? input : history, sdkOptions),
      )
      .catch(fail)
    const { state } = result
    if (!(result instanceof StreamedRunResult)) return run.close(ending({ state })).then(() => result)
    const streamed = result
    const completed = result.completed
      .finally(() => streamed.cancelled && cancelled.abort())
      .then(
        () => run.close(ending({ state })),
        (error: unknown) => fail(error, state),
      )
    // As with the SDK's own promise, a caller who reads only the stream meets the error there.
    completed.catch(() => {})
    return Object.defineProperty(result, 'completed', { value: completed })
  }

  return {
    run: recordedRun as Runner['run'],
    on: runner.on.bind(runner),
    session: historyOf(log, id, provider, () => ChatRun.acquire(log, id, runOptions)),
    async paused(agent) {
      const paused = await log.sessions.core.observe(id, pausedIn)
      const saved = paused && ((await log.blobs.get(paused.state)) ?? refuse('the store no longer has the paused run'))
      return saved && RunState.fromString(recordedAgent(agent) as typeof agent, saved.toString())
    },
  }
}
