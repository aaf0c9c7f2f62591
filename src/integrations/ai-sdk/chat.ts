import type { Agent, generateText, Output, streamText, ToolLoopAgent, ToolSet, UIMessage, UIMessageChunk } from 'ai'
import { branchChat, rateMessage, rewindChat, selectChatVersion } from '../../chat/actions.ts'
import { addressOf, type ChatOptions } from '../../chat/address.ts'
import { loadChat, type StoredChat as AnyStoredChat } from '../../chat/load.ts'
import { reconnect } from '../../chat/reconnect.ts'
import { recoverChat, type RecoveredTurn } from '../../chat/recover.ts'
import { serve } from '../../chat/respond.ts'
import type { Rating } from '../../conversation/ratings.ts'
import { stopSession } from '../../edits/stop.ts'
import { checkOptions } from '../../events/options.ts'
import { type ChatToImport, importChat, type ImportedChat } from '../../formats/import.ts'
import type { Turnlog } from '../../open.ts'
import type { PageOptions } from '../../projections/paging.ts'
import { driverFor } from './driver.ts'
import { finishTurn } from './recover.ts'
import type { RespondSettings, Without } from './respond-options.ts'
import { generate, stream } from './sdk-calls.ts'

export type StoredChat<Message extends UIMessage = UIMessage> = AnyStoredChat<Message>

type Context = Record<string, unknown>

/** The SDK asks for a prompt or messages. Here the log may have all that the model needs. */
type WithOptionalPrompt<Options> =
  | Options
  | (Without<Options, 'prompt' | 'messages'> & { prompt?: never; messages?: never })

export interface ChatImportOptions extends Pick<ChatToImport, 'title' | 'labels' | 'createdAt' | 'updatedAt'> {
  /** Needed only for the tools that have a `toModelOutput`. */
  readonly tools?: ToolSet
}

/** One chat. Each call of the model is recorded as a turn, and its history comes from the log. */
export interface Chat {
  /** Serves what `useChat` posts: a prompt, an edit, a regenerate, approvals or a tool's output. */
  respond<Tools extends ToolSet, Given = unknown>(
    body: unknown,
    options: RespondSettings<Tools, Given>,
  ): Promise<Response>
  /** Finishes an interrupted turn. Resolves to `undefined` if there is none, or if another caller is at it. */
  recover<Tools extends ToolSet, Given = unknown>(
    options: RespondSettings<Tools, Given>,
  ): Promise<RecoveredTurn | undefined>
  /** As the SDK's. Give it only the new message, or none to go on from the history as it stands. */
  generateText<
    Tools extends ToolSet,
    Runtime extends Context = Context,
    Out extends Output.Output = Output.Output<string, string, never>,
  >(
    options: WithOptionalPrompt<Parameters<typeof generateText<Tools, Runtime, Out>>[0]>,
  ): ReturnType<typeof generateText<Tools, Runtime, Out>>
  /** As the SDK's, but it has to be awaited, because it waits for the session. */
  streamText<
    Tools extends ToolSet,
    Runtime extends Context = Context,
    Out extends Output.Output = Output.Output<string, string, never>,
  >(
    options: WithOptionalPrompt<Parameters<typeof streamText<Tools, Runtime, Out>>[0]>,
  ): Promise<ReturnType<typeof streamText<Tools, Runtime, Out>>>
  agent<Options, Tools extends ToolSet, Runtime extends Context, Out extends Output.Output>(
    agent: ToolLoopAgent<Options, Tools, Runtime, Out>,
  ): Agent<Options, Tools, Runtime, Out>
  /** The messages for `useChat`: all of them, or with a limit, the newest. */
  load<Message extends UIMessage = UIMessage>(options?: PageOptions): Promise<StoredChat<Message>>
  reconnect(resumeFrom: number): ReadableStream<UIMessageChunk>
  /** Ends the answer that any process is writing, and keeps its text so far. Resolves to false if there is none. */
  stop(): Promise<boolean>
  /** Takes back this message and every later one. */
  rewind(messageId: string): Promise<void>
  /** Makes one of the `versions` that `load` gives current, with all that had followed it. */
  selectVersion(messageId: string): Promise<void>
  /** Makes a new chat that ends with this message, and resolves to its id. */
  branch(messageId: string, newId?: string): Promise<string>
  /** Stores a chat that was kept elsewhere. To do so again changes nothing, and a chat with other content is refused. */
  import(messages: readonly UIMessage[], options?: ChatImportOptions): Promise<ImportedChat>
  /** Replaces the message's earlier rating, if it has one. `null` removes it. */
  rate(messageId: string, rating: Rating | 'up' | 'down' | null): Promise<void>
}

/** Makes the AI SDK's calls crash-safe, in the session with this id. Calls for one id take turns. */
export function crashSafe(log: Turnlog, id: string, chatOptions: ChatOptions = {}): Chat {
  const chat = addressOf(log, id, chatOptions)
  return {
    respond: async (body, options) => (await serve(chat, body, driverFor(options as RespondSettings))).response,
    recover: (options) => recoverChat(chat, (run, plan) => finishTurn(chat, run, plan, options as RespondSettings)),
    generateText: ((options) => generate(chat, options)) as Chat['generateText'],
    streamText: ((options) => stream(chat, options)) as Chat['streamText'],
    agent: (agent) => ({
      version: agent.version,
      id: agent.id,
      tools: agent.tools,
      generate: (options) => generate(chat, { ...options, agent }) as ReturnType<typeof agent.generate>,
      stream: (options) => stream(chat, { ...options, agent }) as ReturnType<typeof agent.stream>,
    }),
    load: ((options) => loadChat(chat, options)) as Chat['load'],
    reconnect: (resumeFrom) => reconnect(chat, resumeFrom) as ReadableStream<UIMessageChunk>,
    stop: () => stopSession(log.sessions.core, id),
    rewind: (messageId) => rewindChat(chat, messageId),
    selectVersion: (messageId) => selectChatVersion(chat, messageId),
    branch: (messageId, newId) => branchChat(chat, messageId, newId),
    import: async (messages, { tools, ...about } = {}) => {
      checkOptions('chat.import', about, ['title', 'labels', 'createdAt', 'updatedAt', 'tools'])
      return importChat(log, { ...about, id, messages }, { format: 'ui', tools })
    },
    rate: (messageId, rating) => rateMessage(chat, messageId, rating),
  }
}
