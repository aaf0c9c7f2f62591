import type {
  Experimental_DownloadFunction as DownloadFunction,
  ModelMessage,
  StopCondition,
  ToolCallRepairFunction,
  ToolSet,
} from 'ai'
import { quote, refuse } from '../../events/errors.ts'
import { fieldsOf } from '../../events/json.ts'
import type { SdkModel } from './model-output.ts'

export interface StepOptions {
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
  readonly providerOptions?: unknown
  readonly stopWhen?: StopCondition<ToolSet> | StopCondition<ToolSet>[]
  readonly prepareStep?: (options: StepOptions) => unknown
  readonly repairToolCall?: ToolCallRepairFunction<ToolSet>
  readonly experimental_repairToolCall?: ToolCallRepairFunction<ToolSet>
  readonly experimental_download?: DownloadFunction
  readonly experimental_steering?: unknown
  readonly experimental_toolCallers?: unknown
}

const forAnyProvider = (providerOptions: unknown, key: string): boolean =>
  Object.values(fieldsOf(providerOptions)).some((options) => fieldsOf(options)[key])

/** Refuses what would make the log untrue. */
export function checkRecordable({
  tools = {},
  providerOptions,
  experimental_steering,
  experimental_toolCallers,
}: CallSettings): void {
  if (experimental_steering || experimental_toolCallers) refuse('steering and tool callers cannot be recorded')
  if (['previousResponseId', 'conversation'].some((key) => forAnyProvider(providerOptions, key)))
    refuse('the history is in the log, so a call takes no previousResponseId or conversation')
  for (const [name, tool] of Object.entries(tools))
    if (forAnyProvider(tool.providerOptions, 'async'))
      refuse(`the tool ${quote(name)} is async, and a call that outlasts its step cannot be recorded`)
}

export function newMessagesIn({ prompt, messages }: CallSettings): ModelMessage[] {
  if (prompt !== undefined && messages !== undefined) refuse('give a prompt or messages, not both')
  const given: ModelMessage[] =
    typeof prompt === 'string' ? [{ role: 'user', content: prompt }] : (prompt ?? messages ?? [])
  for (const { role } of given) {
    if (role === 'system') refuse('give system messages as instructions')
    if (role !== 'user' && role !== 'tool')
      refuse(`give only the new user or tool message, and none with the role ${quote(role)}: the history is in the log`)
  }
  return given
}
