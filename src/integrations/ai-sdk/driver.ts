// Answers a page with `streamText` or a `ToolLoopAgent`.
import { convertToModelMessages, generateId, type ModelMessage, type ToolSet, type UIMessage } from 'ai'
import type { Answering, Driver, DriverSource } from '../../chat/driver.ts'
import type { PageTurn } from '../../chat/page-turn.ts'
import type { Reply } from '../../chat/replies.ts'
import { badRequest, BLANK_PROMPT } from '../../chat/request-error.ts'
import type { UiMessage } from '../../conversation/page/protocol.ts'
import { fieldsOf } from '../../events/json.ts'
import { isBlankPrompt } from '../../recorder/prompts.ts'
import { RecordedCall } from './recorded-call.ts'
import type { RespondOptions, RespondSettings } from './respond-options.ts'
import { startStream } from './start-call.ts'
import { PartForwarder, resetOnRetry } from './stream-parts.ts'
import { streamToEnd } from './stream-to-end.ts'

/** The route has checked the parts of a prompt, and the log has those of an answer from the SDK itself. */
const asSdkMessage = (message: Omit<UiMessage, 'id'>): UIMessage => message as UIMessage

async function promptMessages(prompt: UiMessage, { convertDataPart }: RespondOptions): Promise<ModelMessage[]> {
  const messages = await convertToModelMessages([asSdkMessage(prompt)], { convertDataPart })
  if (isBlankPrompt(messages[0]?.content)) badRequest(BLANK_PROMPT)
  return messages
}

/** The replies as the SDK's tool message. Their chunks must have been added to the parts. */
async function toolMessageOf(replies: readonly Reply[], tools: ToolSet): Promise<ModelMessage[]> {
  if (replies.length === 0) return []
  const message = asSdkMessage({ role: 'assistant', parts: replies.map(({ part }) => part) })
  return (await convertToModelMessages([message], { tools })).filter(({ role }) => role === 'tool')
}

async function answerPage(turn: PageTurn, options: RespondOptions): Promise<Answering> {
  const { run, plan } = turn
  const { onError: _forThePage, ...settings } = options
  const tools: ToolSet = (options.agent ? options.agent.tools : options.tools) ?? {}
  const asked = plan.prompt ? await promptMessages(plan.prompt, options) : []
  const { answer, replies } = await turn.record((name) => !Object.hasOwn(tools, name) || !tools[name]!.execute)
  const messages = [...(await toolMessageOf(replies, tools)), ...asked]
  const call = new RecordedCall(run, plan.recovery)
  const mayRetry = [options, options.agent?.settings].some((each) => fieldsOf(each).streamRetries !== undefined)
  const retrying = mayRetry && { experimental_transform: [options.experimental_transform ?? [], resetOnRetry()].flat() }
  const result = await startStream({ ...settings, ...retrying, messages }, call)
  const parts = new PartForwarder(answer, run.files, options, tools)
  return { stream: answer.stream, ended: streamToEnd({ run, call, answer, parts }, result.stream) }
}

export function driverOf(options: RespondOptions): Driver {
  const { abortSignal, responseInit, redactToolErrors, generateMessageId = generateId } = options
  return { abortSignal, responseInit, redactToolErrors, generateMessageId, answer: (turn) => answerPage(turn, options) }
}

export const driverFor = (settings: RespondSettings): DriverSource =>
  typeof settings === 'function' ? async (context) => driverOf(await settings(context)) : driverOf(settings)
