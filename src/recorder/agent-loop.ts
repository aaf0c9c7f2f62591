// The loop of `recorder.run` and `recorder.recover`: call the model, run the tools that it asks for, and repeat.
import { quote, refuse } from '../events/errors.ts'
import { fieldsOf, isName, type JsonValue } from '../events/json.ts'
import type { ContentBlock, TurnEndReason } from '../events/shapes.ts'
import type { Model, Reply } from './model-call.ts'
import type { RequestSettings } from './step.ts'
import type { ToolContext, ToolRequest } from './tool-call.ts'
import type { Turn, TurnOptions } from './turn.ts'

export interface Tool {
  readonly description?: string
  /** A JSON Schema for the arguments. Default: any object. */
  readonly parameters?: JsonValue
  /** Whether `recover` may run a call again that a crash cut off. It gets the same `call.id`. Default: false. */
  readonly safeToRepeat?: boolean
  /** Gets the parsed arguments, unchecked. A string result is stored as it is, and any other as JSON. */
  execute(input: unknown, context: ToolContext): unknown
}

export interface RunOptions extends TurnOptions, Omit<RequestSettings, 'tools'> {
  /** Leave it out to go on from the history as it stands, as after an outage. */
  readonly prompt?: string | readonly ContentBlock[]
  readonly model: Model
  /** By name, or as a list of tools that have a `name`. */
  readonly tools?: Readonly<Record<string, Tool>> | readonly (Tool & { readonly name: string })[]
  /** The turn fails with the code `MAX_STEPS` if the model still wants tools after this many calls. Default: 100. */
  readonly maxSteps?: number
}

export interface RunResult extends Reply {
  readonly reason: TurnEndReason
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

export class AgentLoop {
  readonly #tools: Readonly<Record<string, Tool>>
  readonly #settings: RequestSettings
  readonly #model: Model
  readonly #maxSteps: number
  readonly #compact: () => Promise<void>

  /** `compact` is called between steps. */
  constructor(options: RunOptions, compact: () => Promise<void>) {
    const { model, tools: given = {}, maxSteps = 100, config } = options
    const { system, adapterDefaults, contextWindow, settings, agent, edit, compaction, summaryModel } = options
    this.#tools = Array.isArray(given) ? Object.fromEntries(given.map((tool) => [tool.name, tool])) : given
    checkRunnable(config, model, this.#tools)
    const tools = Object.entries(this.#tools).map(([name, { description = '', parameters = { type: 'object' } }]) => ({
      name,
      description,
      parameters,
    }))
    this.#settings = {
      config,
      system,
      adapterDefaults,
      contextWindow,
      settings,
      agent,
      edit,
      compaction,
      summaryModel,
      tools,
    }
    this.#model = model
    this.#maxSteps = maxSteps
    this.#compact = compact
  }

  readonly isSafeToRepeat = ({ name }: ToolRequest): boolean =>
    Object.hasOwn(this.#tools, name) && this.#tools[name]!.safeToRepeat === true

  /** A tool's error becomes its result, for the model to read. An abort or a failed flush stops the next step. */
  async runTools(turn: Turn, calls: readonly ToolRequest[]): Promise<void> {
    await Promise.allSettled(calls.map((call) => turn.tool(call, (context) => execute(this.#tools, call, context))))
  }

  async runSteps(turn: Turn): Promise<RunResult> {
    for (let step = 1; step <= this.#maxSteps; step++) {
      if (step > 1) await this.#compact()
      const reply = await turn.model(this.#settings, this.#model)
      // The arguments of an answer that ran out of tokens may be cut off.
      if (reply.toolCalls.length === 0 || reply.finishReason === 'max-tokens')
        return { ...reply, reason: await turn.end() }
      await this.runTools(turn, reply.toolCalls)
    }
    throw Object.assign(new Error(`the model still wanted tools after ${this.#maxSteps} steps`), { code: 'MAX_STEPS' })
  }
}
