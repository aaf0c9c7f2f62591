import {
  type Agent,
  type CallModelInputFilter,
  InputGuardrailTripwireTriggered,
  type Model,
  OutputGuardrailTripwireTriggered,
  type RunConfig,
  Runner,
  RunState,
  type Session as AgentsSession,
  StreamedRunResult,
  type StreamRunOptions,
} from '@openai/agents-core'
import { refuse } from '../../events/errors.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import type { CompactOptions } from '../../recorder/compaction.ts'
import { checkCanGoOn, checkNotBlank } from '../../recorder/prompts.ts'
import { retract } from '../../recorder/replacements.ts'
import type { Session } from '../../session/session.ts'
import { ABORT_GRACE_MS, untilAborted } from '../../store/abort.ts'
import type { AcquireOptions } from '../../store/session-store.ts'
import { historyOf, itemsIn, type WithSession } from './history.ts'
import { ItemTurn } from './item-turn.ts'
import { pause, pausedIn } from './paused.ts'
import { recordedAgent } from './recorded-agent.ts'
import { providerOf, recordedModel, type Recording, recordings } from './recorded-model.ts'
import { spokenNodes } from './retract.ts'
import { RunInput } from './run-input.ts'

export interface ChatOptions extends Pick<AcquireOptions, 'meta' | 'lockWaitMs'> {
  /** As for `new Runner(config)`. */
  readonly config?: Partial<RunConfig>
  /** Names who signs the reasoning. Default: the name of the model's class. */
  readonly provider?: string
  /** Applied before each new run. If it fails, that is a warning and the run goes on. */
  readonly compaction?: Omit<CompactOptions, 'signal'>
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

type State = RunState<unknown, Agent>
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
    recordings.getStore()?.items.answerEarly(fieldsOf(toolCall).callId, output)
  })
  return runner
}

/** Makes the runs of the OpenAI Agents SDK crash-safe, in the session with this id. Runs for one id take turns. */
export function crashSafe(
  log: Turnlog,
  id: string,
  { config, provider, compaction, ...acquiring }: ChatOptions = {},
): Chat {
  const runner = recordingRunner(config)
  const acquire = (signal?: AbortSignal): Promise<Session> =>
    log.sessions.acquire(id, { ...acquiring, signal, history: false })
  const withSession: WithSession = async (work) => {
    const session = await acquire()
    return work(session).finally(() => log.sessions.release(session))
  }

  async function providerFor(agent: Agent): Promise<string> {
    const chosen: string | Model = agent.model || (runner.config.model ?? '')
    return (
      provider ?? providerOf(typeof chosen === 'string' ? await runner.config.modelProvider.getModel(chosen) : chosen)
    )
  }

  async function endTurn(
    session: Session,
    items: ItemTurn,
    firstSeq: number,
    outcome: { state?: State; error?: unknown },
  ): Promise<void> {
    const { state, error } = outcome
    try {
      // What a guardrail blocked must not reach the model with the next prompt.
      const isBlocked = error instanceof OutputGuardrailTripwireTriggered
      if (state && !isBlocked) await items.adopt(state.history as Fields[])
      if ('error' in outcome || items.turn.signal.aborted) await items.turn.fail(error)
      else if (!state?.getInterruptions().length) await items.turn.end()
      else await pause(log, session, state).then(() => items.turn.end({ kind: 'blocked' }))
      const own = spokenNodes(session).filter(({ seq }) => seq >= firstSeq)
      if (error instanceof InputGuardrailTripwireTriggered) retract(session, own[0])
      if (isBlocked) retract(session, own.at(-1))
    } catch (failure) {
      await items.turn.fail(failure).catch(() => {})
      throw failure
    }
  }

  async function run(agent: Agent, input: string | Fields[] | State, options: RunOptions = {}): Promise<unknown> {
    if (options.session || options.conversationId || options.previousResponseId)
      refuse('the history is in the log, so a run takes no session, conversationId or previousResponseId')
    const session = await acquire(options.signal)
    const firstSeq = session.seq
    const cancelled = new AbortController()
    let items: ItemTurn | undefined
    const end = async (outcome: { state?: State; error?: unknown }): Promise<void> =>
      Promise.resolve(items && endTurn(session, items, firstSeq, outcome)).finally(() =>
        untilAborted(log.sessions.release(session), options.signal, ABORT_GRACE_MS),
      )
    // The first error is the one to throw. Events that could not be stored stay in line, and `close` reports them.
    const fail = (error: unknown, state = fieldsOf(error).state as State | undefined): Promise<never> =>
      end({ error, state })
        .catch(() => {})
        .then(() => Promise.reject(error))

    let result: { state: State }
    try {
      const isResumed = input instanceof RunState
      if (isResumed && (await pausedIn(session.timeline))?.itemCount !== input.history.length)
        refuse('that run is not waiting for approval')
      if (!isResumed) {
        if (typeof input === 'string') checkNotBlank(input)
        else if (input.length === 0) checkCanGoOn(session)
        else for (const { role, content } of input) if (role === 'user') checkNotBlank(content)
        await log.recorder(session).tryToCompact(compaction, options.signal)
      }
      const name = await providerFor(agent)
      const turn = (items = new ItemTurn(
        log,
        session,
        AbortSignal.any([cancelled.signal, options.signal ?? cancelled.signal]),
      ))
      const added = typeof input === 'string' ? [{ type: 'message', role: 'user', content: input }] : input
      if (added instanceof RunState) await turn.startCalls()
      else await turn.add(added, { provider: name, model: 'unknown' })
      const history = await itemsIn(log, session.surfaceNodes, name)
      turn.know(history)

      const callIds = new Set(history.map(({ callId }) => String(callId)))
      const runInput = new RunInput(log, session, name, options.callModelInputFilter ?? config?.callModelInputFilter)
      const inputFor: Recording['inputFor'] = (request) => runInput.forSecondTry(request)
      const recording: Recording = { items: turn, provider, callIds, isExpected: false, inputFor }
      const callModelInputFilter: CallModelInputFilter = async (asked) => {
        await turn.adopt(asked.modelData.input as Fields[], { isComplete: true })
        const filtered = await runInput.forStep(asked)
        recording.isExpected = true
        return filtered
      }
      const start = (): Promise<unknown> =>
        runner.run(
          recordedAgent(agent),
          (isResumed ? input : history) as never,
          { ...options, callModelInputFilter } as never,
        )
      result = (await recordings.run(recording, start)) as typeof result
    } catch (error) {
      return fail(error)
    }
    const { state } = result
    if (!(result instanceof StreamedRunResult)) return end({ state }).then(() => result)
    const streamed = result
    const completed = result.completed
      .finally(() => streamed.cancelled && cancelled.abort())
      .then(
        () => end({ state }),
        (error: unknown) => fail(error, state),
      )
    // As with the SDK's own promise, a caller who reads only the stream meets the error there.
    completed.catch(() => {})
    return Object.defineProperty(result, 'completed', { value: completed })
  }

  return {
    run: run as never,
    on: runner.on.bind(runner),
    session: historyOf(log, id, provider, withSession),
    async paused(agent) {
      const paused = await log.sessions.core.observe(id, pausedIn)
      const saved = paused && ((await log.blobs.get(paused.state)) ?? refuse('the store no longer has the paused run'))
      return saved && RunState.fromString(recordedAgent(agent) as typeof agent, saved.toString())
    },
  }
}
