import type {
  convertToModelMessages,
  streamText,
  ToolLoopAgent,
  ToolSet,
  UIMessage,
  UIMessageStreamOptions,
  UIMessageStreamWriter,
} from 'ai'
import type { UiResponseInit } from '../../chat/sse-response.ts'
import type { ReturningOnly } from '../adapter/returning-only.ts'

export type Without<Options, Key extends PropertyKey> = Options extends unknown ? Omit<Options, Key> : never

/** The options of the SDK's UI stream that make sense where the log keeps the messages. */
export interface UiOptions
  extends
    Pick<
      UIMessageStreamOptions<UIMessage>,
      'sendReasoning' | 'sendSources' | 'messageMetadata' | 'generateMessageId' | 'onError'
    >,
    Pick<NonNullable<Parameters<typeof convertToModelMessages>[1]>, 'convertDataPart'> {
  /** Whether the page gets the text of `onError` for a tool's error, in place of the error's own. Default: true. */
  readonly redactToolErrors?: boolean
  /** The response's own headers and status, and `keepAliveMs`. The option `headers` goes to the provider. */
  readonly responseInit?: UiResponseInit
}

/* oxlint-disable typescript/no-explicit-any -- An agent's type parameters are invariant, so only `any` fits them all. */
export type LooseAgent = ToolLoopAgent<any, any, any, any>
/** Not even `any` fits the settings of an agent whose tools have types, because of its `toolApproval`. */
export type AnyAgent = Omit<LooseAgent, 'settings'> & { readonly settings: any }
/* oxlint-enable typescript/no-explicit-any */

type StreamTextOptions<Tools extends ToolSet> = Without<
  Parameters<typeof streamText<Tools>>[0],
  'prompt' | 'messages' | 'onError'
> & { readonly agent?: undefined }

/** The callbacks have the very types of `streamText`'s, or the compiler could not infer their parameters in either form. */
type AgentOptions<Tools extends ToolSet> = { readonly agent: AnyAgent; readonly options?: unknown } & Pick<
  StreamTextOptions<Tools>,
  Exclude<keyof Parameters<AnyAgent['stream']>[0] & keyof StreamTextOptions<Tools>, 'agent'>
>

/** Those of `streamText`, or an agent with those of its call, and those of the UI stream. */
export type RespondOptions<Tools extends ToolSet = ToolSet> = UiOptions &
  (StreamTextOptions<Tools> | AgentOptions<Tools>)

export interface AnswerContext {
  /** Adds to the answer on the page. The model does not see what is written here. */
  readonly writer: UIMessageStreamWriter
  /** Of the prompt that is being answered. It is stored, so a recovery has it too. The client chose it, so check it. */
  readonly metadata: unknown
}

/** A function is called only if a turn is going to run, and before anything is stored. */
export type RespondSettings<Tools extends ToolSet = ToolSet, Given = unknown> =
  | RespondOptions<Tools>
  | (((context: AnswerContext) => RespondOptions<Tools> | Promise<RespondOptions<Tools>>) &
      ReturningOnly<RespondOptions<Tools>, Given>)
