import { messageOf, quote, refuse } from '../events/errors.ts'
import { fieldsOf, isName, type JsonValue } from '../events/json.ts'
import type { ContentBlock, TurnEndReason } from '../events/shapes.ts'
import { Session } from '../session/session.ts'
import { ABORT_GRACE_MS, untilAborted } from '../store/abort.ts'
import type { SessionStore } from '../store/session-store.ts'
import { branchAt, branchPointOf, rewindPointOf } from './branch.ts'
import { rewindTo } from './rewind.ts'
import { checkCanGoOn, checkNotBlank } from './prompts.ts'
import { checkCompactOptions, compact, type Compaction, type CompactOptions } from './compaction.ts'
import type { Model, Reply } from './model-call.ts'
import type { ToolContext, ToolRequest } from './tool-call.ts'
import type { RequestSettings } from './send-request.ts'
import { Turn, type TurnHost, type TurnOptions } from './turn.ts'

export interface Tool {
  readonly description?: string
  /** A JSON Schema for the arguments. Default: any object. */
  readonly parameters?: JsonValue
  /** Gets the parsed arguments, unchecked. A string result is stored as it is, and any other as JSON. */
  execute(input: unknown, context: ToolContext): unknown
}

export interface RunOptions extends TurnOptions, Omit<RequestSettings, 'tools'> {
  /** Leave it out to go on from the history as it stands, as after a crash. */
  readonly prompt?: string | readonly ContentBlock[]
  readonly model: Model
  /** By name, or as a list of tools that have a `name`. */
  readonly tools?: Readonly<Record<string, Tool>> | readonly (Tool & { readonly name: string })[]
  /** The turn fails with the code `MAX_STEPS` if the model still wants tools after this many calls. Default: 100. */
  readonly maxSteps?: number
  /** Applied before the turn and between its steps. If it fails, that is a warning and the turn goes on. */
  readonly compaction?: Omit<CompactOptions, 'signal'>
}

export interface RunResult extends Reply {
  readonly reason: TurnEndReason
}

export interface RecorderHost extends TurnHost {
  readonly sessions: SessionStore
}

/** Before the turn begins, so that a mistake in the call leaves no prompt in the log. */
function checkRunnable(config: unknown, model: unknown, tools: Readonly<Record<string, Tool>>): void {
  const { provider, model: name } = fieldsOf(config)
  if (!isName(provider) || !isName(name))
    refuse('config must be { provider, model }, the names to log the request under')
  if (typeof model !== 'function') refuse('model must be a function that calls your provider')
  for (const [key, tool] of Object.entries(tools))
    if (typeof tool?.execute !== 'function') refuse(`the tool ${quote(key)} must be an object with an execute function`)
}

function execute(tools: Readonly<Record<string, Tool>>, call: ToolRequest, context: ToolContext): unknown {
  if (!Object.hasOwn(tools, call.name)) {
    throw Object.assign(new Error(`there is no tool named ${quote(call.name)}`), { code: 'UNKNOWN_TOOL' })
  }
  return tools[call.name]!.execute(JSON.parse(call.arguments || '{}'), context)
}

/** Records a session's turns: it numbers, cites, flushes and closes, so that callers need not `append`. */
export class Recorder {
  readonly #session: Session
  readonly #host: RecorderHost

  constructor(session: Session, host: RecorderHost) {
    if (!(session instanceof Session)) refuse('a recorder needs a live session, such as await log.sessions.acquire(id)')
    this.#session = session
    this.#host = host
  }

  /** Opens a turn that the caller must `end` or `fail`: for a framework that runs the loop itself. */
  begin(options?: TurnOptions): Turn {
    return new Turn(this.#session, this.#host, options)
  }

  /** Runs `body` in a turn, and closes the turn however `body` ends. */
  async turn<T>(body: (turn: Turn) => T | Promise<T>, options?: TurnOptions): Promise<T> {
    const turn = this.begin(options)
    let result: T
    try {
      result = await body(turn)
    } catch (error) {
      // The first error is the one to throw. Events that could not be flushed stay in line, and `close` reports them.
      await turn.fail(error).catch(() => {})
      throw error
    }
    await turn.end()
    return result
  }

  /** If the messages are over the budget, replaces the oldest by a summary and flushes. Otherwise gives `undefined`. */
  async compact(options: CompactOptions): Promise<Compaction | undefined> {
    const compaction = await compact(this.#session, options)
    if (compaction) await untilAborted(this.#host.flush(), options.signal, ABORT_GRACE_MS)
    return compaction
  }

  /** Takes back the prompt or answer with this id and everything after it, and flushes. The log keeps them. */
  async rewind(messageId: string): Promise<void> {
    await rewindTo(this.#session, await rewindPointOf(this.#session, messageId))
    await this.#host.flush()
  }

  /** A live fork whose conversation ends with this prompt, or with this answer and its tools' results. Release it after use. */
  async branch(messageId: string, newId?: string): Promise<Session> {
    return branchAt(this.#host.sessions, this.#session.id, await branchPointOf(this.#session, messageId), newId)
  }

  /** @internal As `compact`, for a caller that goes on whether or not it works: the request may fit all the same. */
  async tryToCompact(
    given: Omit<CompactOptions, 'signal'> | undefined,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    if (!given) return
    checkCompactOptions(given)
    await compact(this.#session, { ...given, signal }).catch((cause: unknown) => {
      signal?.throwIfAborted()
      const message = `session ${quote(this.#session.id)} is over its budget, and could not be compacted: ${messageOf(cause)}`
      this.#host.warn({ code: 'TURNLOG_COMPACTION_FAILED', message, cause })
    })
  }

  /** One whole turn: calls the model, runs the tools it asks for in parallel, and repeats until it asks for none. */
  async run({
    prompt,
    model,
    tools: given = {},
    maxSteps = 100,
    signal,
    abortGraceMs,
    compaction,
    ...settings
  }: RunOptions): Promise<RunResult> {
    const tools = (Array.isArray(given) ? Object.fromEntries(given.map((tool) => [tool.name, tool])) : given) as Record<
      string,
      Tool
    >
    checkRunnable(settings.config, model, tools)
    if (prompt === undefined) checkCanGoOn(this.#session)
    else checkNotBlank(prompt)
    if (compaction) await this.tryToCompact(compaction, signal)
    const definitions = Object.entries(tools).map(([name, { description = '', parameters = { type: 'object' } }]) => ({
      name,
      description,
      parameters,
    }))
    const loop = async (turn: Turn): Promise<RunResult> => {
      if (prompt !== undefined) turn.user(prompt)
      for (let step = 1; step <= maxSteps; step++) {
        if (compaction && step > 1) await this.tryToCompact(compaction, signal)
        const reply = await turn.model({ ...settings, tools: definitions }, model)
        // The arguments of an answer that ran out of tokens may be cut off.
        if (reply.toolCalls.length === 0 || reply.finishReason === 'max-tokens')
          return { ...reply, reason: await turn.end() }
        // A tool's error is now its result, for the model to read. An abort or a failed flush stops the next step.
        await Promise.allSettled(
          reply.toolCalls.map((call) => turn.tool(call, (context) => execute(tools, call, context))),
        )
      }
      throw Object.assign(new Error(`the model still wanted tools after ${maxSteps} steps`), { code: 'MAX_STEPS' })
    }
    return this.turn(loop, { signal, abortGraceMs })
  }
}
