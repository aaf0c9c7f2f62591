// Serves a `useChat` page with an agent of the Agents SDK.
import { Agent, type AgentInputItem, type RunConfig, StreamedRunResult } from '@openai/agents-core'
import type { ChatRun } from '../../chat/chat-run.ts'
import type { Answering } from '../../chat/driver.ts'
import type { PageTurn } from '../../chat/page-turn.ts'
import type { Reply } from '../../chat/replies.ts'
import { badRequest, BLANK_PROMPT } from '../../chat/request-error.ts'
import { checkRoutesOptions, type RequestContext, type RoutesOptions, routesWith } from '../../chat/routes/routes.ts'
import type { UiChunk, UiMessage, UiPart } from '../../conversation/page/protocol.ts'
import { refuse } from '../../events/errors.ts'
import { fieldsOf } from '../../events/json.ts'
import { isBlankPrompt } from '../../recorder/prompts.ts'
import type { ReturningOnly } from '../adapter/returning-only.ts'
import type { State } from './end-turn.ts'
import { approvalIdOf, loadPaused, pausedIn } from './paused.ts'
import {
  type AnyAgent,
  checkUsesLog,
  RecordedRunner,
  type RunOptions,
  type Start,
  type Verdict,
} from './recorded-runner.ts'
import { agentAtWork } from './recovery.ts'

/** An agent with the options of its run, such as `context` and `maxTurns`. */
export type AgentRun = { readonly agent: AnyAgent } & Omit<RunOptions, 'stream'>

export interface AgentContext extends RequestContext {
  /** Adds to the answer on the page, such as a `data-*` part. The model does not see what is written here. */
  readonly writer: { write(chunk: UiChunk): void }
  /** Of the prompt that is being answered. It is stored, so a recovery has it too. The client chose it, so check it. */
  readonly metadata: unknown
}

type Answerer = AnyAgent | AgentRun

export interface ChatRoutesOptions<Given = unknown> extends RoutesOptions {
  /**
   * An agent, an agent with the options of its run, or a function that gives either. The function may throw a `Response`
   * to refuse. When an interrupted answer is continued, there is no request.
   */
  readonly agent:
    | Answerer
    | (((request: Request | undefined, context: AgentContext) => Answerer | Promise<Answerer>) &
        ReturningOnly<Answerer, Given>)
  /** As for `new Runner(config)`. */
  readonly config?: Partial<RunConfig>
  /** Names who signs the reasoning. Default: the kind of model. */
  readonly provider?: string
}

type Content = Exclude<Extract<AgentInputItem, { role: 'user' }>['content'], string>

function contentOf({ type, text, url, mediaType, filename }: UiPart): Content {
  if (type === 'text') return [{ type: 'input_text', text: String(text) }]
  if (type !== 'file') return []
  const shownAs = { shownAs: { mediaType, filename } }
  return String(mediaType).startsWith('image/')
    ? [{ type: 'input_image', image: String(url), ...shownAs }]
    : [{ type: 'input_file', file: String(url), filename: String(filename ?? 'file'), ...shownAs }]
}

function inputOf({ parts }: UiMessage): AgentInputItem[] {
  const content = parts.flatMap(contentOf)
  if (isBlankPrompt(content)) badRequest(BLANK_PROMPT)
  return [{ type: 'message', role: 'user', content }]
}

function verdictOf({ part, chunks, hasOutput }: Reply): Verdict {
  if (hasOutput) badRequest('that tool is run by the server')
  const { approved, reason } = fieldsOf(chunks[0])
  return {
    callId: String(part.toolCallId),
    approved: approved === true,
    reason: typeof reason === 'string' ? reason : undefined,
  }
}

/** The saved run that waits, with the page's verdicts, if there is one. */
async function resumedRun(
  { session, files }: ChatRun,
  { agent, context }: AgentRun,
  verdicts: readonly Verdict[],
): Promise<State | undefined> {
  const paused = await pausedIn(session.timeline)
  if (!paused) return undefined
  const state = await loadPaused<unknown, Agent>(paused, agent, files, context)
  for (const { callId, approved, reason } of verdicts) {
    const request = state.getInterruptions().find((each) => approvalIdOf(each) === callId)
    if (request && approved) state.approve(request)
    else if (request) state.reject(request, { message: reason })
  }
  return state
}

/** The page is sent what the log gets. The SDK's own events are read only so that they do not pile up in memory. */
async function drain(events: AsyncIterable<unknown>): Promise<void> {
  const iterator = events[Symbol.asyncIterator]()
  try {
    while (!(await iterator.next()).done);
  } catch {
    // The run's `completed` rejects with the same error.
  }
}

async function answerPage(turn: PageTurn, runner: RecordedRunner, given: AgentRun): Promise<Answering> {
  const { run, plan } = turn
  const { agent, ...options } = given
  checkUsesLog(options)
  const verdicts = (plan.replies ?? []).map(verdictOf)
  const state = verdicts.length > 0 ? await resumedRun(run, given, verdicts) : undefined
  const input = state ?? (plan.prompt && inputOf(plan.prompt))
  const answer = await turn.derive()
  const begin = (): Promise<Start> => {
    if (plan.recovery) return runner.beginRecovery(run, agent, plan.recovery, options)
    if (input) return runner.begin(run, agent, input, options)
    if (verdicts.length > 0) return runner.beginWithVerdicts(run, agent, verdicts, options)
    // An answer that failed after a handoff goes on with the agent that was at work, and so with its guardrails.
    return runner.begin(run, agentAtWork(agent, run.session.surfaceNodes), [], options)
  }
  const start = await begin()
  const running = runner.run(start, { ...options, stream: true }).then(async (result) => {
    if (!(result instanceof StreamedRunResult)) return
    void drain(result)
    await result.completed
  })
  return answer.until(running)
}

/** The whole backend of a chat product, as one handler for any server that speaks `Request` and `Response`. */
export function chatRoutes<Given = unknown>({
  agent,
  config,
  provider,
  ...options
}: ChatRoutesOptions<Given>): (request: Request) => Promise<Response> {
  checkRoutesOptions(options)
  if (!agent)
    refuse('chatRoutes needs agent: an Agent, { agent } with the options of its run, or a function that gives either')
  const { log, sendReasoning, redactToolErrors } = options
  return routesWith(options, async (request, context) => {
    const answerer: Answerer = typeof agent === 'function' ? await agent(request, context) : agent
    const given = answerer instanceof Agent ? { agent: answerer } : answerer
    const runner = new RecordedRunner(log.tenant(context.tenant), config, provider)
    return {
      sendReasoning,
      redactToolErrors,
      abortSignal: given.signal,
      answer: (turn) => answerPage(turn, runner, given),
    }
  })
}
