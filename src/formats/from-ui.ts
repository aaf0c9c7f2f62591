// Adds the AI SDK's UI messages to a chat's log: each as the page had it, and as the SDK would send it to a model.
import { isToolPart, toolNameOf, type ToolPart } from '../conversation/page/message-builder.ts'
import type { UiMessage } from '../conversation/page/protocol.ts'
import { quote, refuse } from '../events/errors.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import { APPROVALS, UI_EVENT, UI_PROMPT_EVENT } from '../events/vocabulary.ts'
import { ANY_PROVIDER } from '../recorder/replacements.ts'
import { toBlocks, toToolOutput } from './ai-sdk-blocks.ts'
import { Files } from './ai-sdk-files.ts'
import type { ChatLog } from './chat-log.ts'
import { nameAt, objectsAt, textAt } from './checks.ts'
import { type Note, notSent } from './plain-message.ts'
import { withStoredFile } from './ui-files.ts'
import { extrasOf } from './ui-prompts.ts'

/** As much of the SDK's tools as decides what a model is told of a result. */
export type OutputConverters = Readonly<
  Record<string, { toModelOutput?(call: { toolCallId: string; input: unknown; output: unknown }): unknown }>
>

export interface UiContext {
  readonly time: number | undefined
  readonly note: Note
  readonly tools: OutputConverters
  readonly isAfterPrompt: boolean
  /** Whether no prompt comes later, so that its calls may still be answered. */
  readonly mayWait: boolean
}

const IGNORABLE = { ignorable: true }
/** The SDK sends none of these either. */
const FOR_THE_PAGE = /^(data-.*|source-url|source-document|step-start)$/

function contentPart(part: Fields, note: Note): Fields[] {
  const { type, mediaType, filename, url, kind, providerReference: reference, providerMetadata } = part
  if (type === 'text' || type === 'reasoning')
    return [{ type, text: textAt("a part's text", part.text), providerMetadata }]
  if (type === 'custom') return [{ type, kind, providerMetadata }]
  if (type === 'file' || type === 'reasoning-file') {
    const data = reference ? { type: 'reference', reference } : textAt("a file's url", url)
    if (reference || URL.canParse(String(url))) return [{ type, mediaType, filename, data, providerMetadata }]
    note(notSent('a file whose URL is not absolute'))
  } else if (!FOR_THE_PAGE.test(String(type))) note(notSent(`a part of type ${quote(type)}`))
  return []
}

async function outputOf(part: ToolPart, tools: OutputConverters): Promise<unknown> {
  const { state, toolCallId, input, output = null, errorText, providerExecuted } = part
  const { approved, reason } = fieldsOf(part.approval)
  if (state === 'output-error') return { type: providerExecuted ? 'error-json' : 'error-text', value: errorText }
  if (state === 'output-denied') return { type: 'error-text', value: reason ?? 'Tool call execution denied.' }
  if (state !== 'output-available') return approved === false ? { type: 'execution-denied', reason } : undefined
  const tool = Object.hasOwn(tools, toolNameOf(part)) ? tools[toolNameOf(part)] : undefined
  return (
    tool?.toModelOutput?.({ toolCallId, input, output }) ?? {
      type: typeof output === 'string' ? 'text' : 'json',
      value: output,
    }
  )
}

function callOf(part: ToolPart): Fields {
  const { toolCallId, providerExecuted, rawInput, input = rawInput, callProviderMetadata, state } = part
  const providerMetadata = callProviderMetadata ?? (state === 'output-error' ? part.resultProviderMetadata : undefined)
  return {
    type: 'tool-call',
    toolCallId,
    toolName: toolNameOf(part),
    input: input ?? {},
    providerExecuted,
    providerMetadata,
  }
}

async function addStep(log: ChatLog, parts: readonly Fields[], { note, tools, mayWait }: UiContext): Promise<void> {
  const files = new Files(log.files)
  const content: Fields[] = []
  const outputs = new Map<ToolPart, unknown>()
  for (const part of parts) {
    if (!isToolPart(part)) {
      content.push(...contentPart(part, note))
      continue
    }
    nameAt("a tool part's state", part.state)
    if (part.state === 'input-streaming' || (part.state === 'approval-requested' && !mayWait)) continue
    const [call, output] = [callOf(part), await outputOf(part, tools)]
    content.push({ ...call, input: JSON.stringify(call.input) })
    const { toolCallId, toolName, providerMetadata: ofCall } = call
    if (output && !part.providerExecuted) outputs.set(part, output)
    else if (output)
      content.push({
        type: 'tool-result',
        toolCallId,
        toolName,
        output,
        providerMetadata: part.resultProviderMetadata ?? ofCall,
      })
  }
  if (content.length === 0) return
  const blocks = await toBlocks(content, files)
  log.answer(log.nextId(), blocks.map(fieldsOf), ANY_PROVIDER)
  for (const [{ toolCallId }, output] of outputs) {
    const { content: result, isError } = await toToolOutput(output, files)
    log.result(log.nextId(), toolCallId, result, isError)
  }
}

const blocksOfPrompt = (log: ChatLog, parts: readonly Fields[], note: Note): Promise<unknown[]> =>
  toBlocks(
    parts.flatMap((part) => contentPart(part, note)),
    new Files(log.files),
  )

async function addAnswer(log: ChatLog, parts: readonly Fields[], context: UiContext): Promise<void> {
  let step: Fields[] = []
  for (const part of [...parts, { type: 'step-start' }]) {
    if (part.type !== 'step-start' && part.type !== 'steering-message') {
      step.push(part)
      continue
    }
    await addStep(log, step, context)
    step = []
    if (part.type === 'step-start') continue
    const content = await blocksOfPrompt(log, objectsAt('parts', fieldsOf(part).parts), context.note)
    log.user(log.nextId(), content, { kind: 'plugin', plugin: 'application' })
  }
  const asked = parts.filter(isToolPart).filter(({ state }) => state === 'approval-requested' && context.mayWait)
  const approvals = asked.flatMap((part) => {
    const { id: approvalId, signature } = fieldsOf(part.approval)
    const { providerMetadata: providerOptions, ...call } = callOf(part)
    return [
      { ...call, providerOptions },
      { type: 'tool-approval-request', approvalId, toolCallId: part.toolCallId, signature },
    ]
  })
  if (approvals.length > 0) log.add(APPROVALS, { parts: approvals }, IGNORABLE)
}

export async function addUiMessage(log: ChatLog, id: string, message: Fields, context: UiContext): Promise<void> {
  const { id: _, role, parts: given, metadata, ...others } = message
  const { time, note, isAfterPrompt } = context
  const parts = objectsAt('parts', given).map((part) => ({ ...part, type: nameAt("a part's type", part.type) }))
  if (role !== 'user' && role !== 'assistant' && role !== 'system')
    refuse(`its role must be system, user or assistant, not ${quote(role)}`)
  if (role === 'user') {
    log.beginTurn(time)
    log.user(id, await blocksOfPrompt(log, parts, note))
    const extras = await extrasOf({ id, role, metadata, parts } as UiMessage, log.files)
    const fields = Object.keys(others).length > 0 ? others : undefined
    if (extras || fields) log.add(UI_PROMPT_EVENT, { ...fieldsOf(extras), fields }, IGNORABLE)
    return
  }
  const standsAlone = role === 'system' || !isAfterPrompt || undefined
  if (standsAlone) log.beginTurn(time)
  log.advanceTo(time)
  const stored = await Promise.all(parts.map((part) => withStoredFile(part, log.files)))
  log.add(UI_EVENT, { messageId: id, standsAlone, parts: stored, fields: { role, metadata, ...others } }, IGNORABLE)
  if (role === 'system') note(notSent('a system prompt'))
  else await addAnswer(log, parts, context)
}
