import {
  type Agent,
  type AgentInputItem,
  type NonStreamRunOptions,
  type RunConfig,
  type Runner,
  type RunResult,
  type RunState,
  type Session as AgentsSession,
} from '@openai/agents-core'
import { ChatRun, type ChatRunOptions } from '../../chat/chat-run.ts'
import { refuse } from '../../events/errors.ts'
import type { Turnlog } from '../../open.ts'
import type { State } from './end-turn.ts'
import { historyOf } from './history.ts'
import { loadPaused, pausedIn } from './paused.ts'
import { type AnyAgent, checkUsesLog, RecordedRunner, type RunOptions } from './recorded-runner.ts'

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
  paused<A extends AnyAgent>(agent: A): Promise<RunState<undefined, A> | undefined>
  /** Finishes an interrupted run that began with `agent`. Resolves to `undefined` if there is none, or another caller is at it. */
  recover<A extends AnyAgent, Context = undefined>(
    options: { readonly agent: A } & NonStreamRunOptions<Context, A>,
  ): Promise<RunResult<Context, A> | undefined>
  readonly session: AgentsSession
}

/** Makes the runs of the OpenAI Agents SDK crash-safe, in the session with this id. Runs for one id take turns. */
export function crashSafe(log: Turnlog, id: string, { config, provider, ...runOptions }: ChatOptions = {}): Chat {
  const recorded = new RecordedRunner(log, config, provider)

  async function recordedRun(
    agent: Agent,
    given: string | AgentInputItem[] | State,
    options: RunOptions = {},
  ): Promise<unknown> {
    checkUsesLog(options)
    const input = typeof given === 'string' ? [{ type: 'message', role: 'user', content: given } as const] : given
    const cancelled = new AbortController()
    const run = await ChatRun.acquire(
      log,
      id,
      runOptions,
      AbortSignal.any([cancelled.signal, options.signal ?? cancelled.signal]),
    )
    const start = await recorded.begin(run, agent, input, options).catch((error: unknown) => run.fail(error))
    return recorded.run(start, options, () => cancelled.abort())
  }

  async function recover({ agent, ...options }: { agent: Agent } & RunOptions): Promise<unknown> {
    checkUsesLog(options)
    if (!agent || options.stream) refuse('recover takes { agent } with the options of a run that is not streamed')
    const { run, plan } = (await ChatRun.acquireInterrupted(log, id, runOptions, options.signal)) ?? {}
    if (!run || !plan) return undefined
    return recorded.run(
      await recorded.beginRecovery(run, agent, plan, options).catch((error: unknown) => run.fail(error)),
      options,
    )
  }

  return {
    run: recordedRun as Runner['run'],
    recover: recover as Chat['recover'],
    on: recorded.runner.on.bind(recorded.runner),
    session: historyOf(log, id, provider, () => ChatRun.acquire(log, id, runOptions)),
    async paused(agent) {
      const paused = await log.sessions.core.observe(id, pausedIn)
      return paused && loadPaused(paused, agent, log.blobs)
    },
  }
}
