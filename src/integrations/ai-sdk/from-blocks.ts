// Stored messages as the SDK's.
import type { ModelMessage } from 'ai'
import { keptPart, parseInput } from '../../conversation/blocks.ts'
import { blocksOf, isBlobHash, textOf } from '../../events/content.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import { type Files, isFilePart } from '../../formats/ai-sdk-files.ts'
import { unknownBlock } from '../../formats/stand-ins.ts'
import { isOwnAnswer } from '../../recorder/replacements.ts'
import { withNewestCacheMarks } from './cache-marks.ts'

async function toPart(block: Fields, files: Files): Promise<Fields> {
  const { type, text, providerOptions } = block
  if (type === 'text' || type === 'reasoning') return { type, text, providerOptions }
  if (type === 'tool-call')
    return { type, toolCallId: block.id, toolName: block.name, input: parseInput(block.arguments), providerOptions }
  if (type === 'file' && fieldsOf(block.data).$blob) return files.load(block)
  const { attachmentId, mediaType } = fieldsOf(block.attachment)
  if (type === 'image' && isBlobHash(attachmentId))
    return files.load({ type: 'file', mediaType, data: { $blob: attachmentId } })
  const part = keptPart(block)
  if (!part) return { type: 'text', text: unknownBlock(type) }
  if (part.type === 'tool-call') return { ...part, input: parseInput(part.input) }
  if (part.type !== 'tool-result' || part.output) return isFilePart(part) ? files.load(part) : part
  const { result: value, isError, ...rest } = part
  return { ...rest, output: { type: isError ? 'error-json' : typeof value === 'string' ? 'text' : 'json', value } }
}

const toParts = (blocks: Fields[], files: Files): Promise<Fields[]> =>
  Promise.all(blocks.map((block) => toPart(block, files)))

export async function toOutput(result: Fields, files: Files): Promise<Fields> {
  const blocks = blocksOf(result)
  const output = fieldsOf(blocks[0]?.output)
  const kind = String(output.type)
  if (kind === 'execution-denied') return output
  if (kind === 'content' || blocks.some(({ type }) => type !== 'text'))
    return { ...output, type: 'content', value: await toParts(blocks, files) }
  const text = textOf(result)
  if (kind.endsWith('json')) return { ...output, value: parseInput(text) }
  return { ...output, type: result.isError ? 'error-text' : 'text', value: text }
}

/** Sources and previews never go back to a model, and what a provider ran itself means nothing to another. */
function isSent(block: Fields, isOwn: boolean): boolean {
  const part = keptPart(block)
  if (!part || part.type === 'file') return true
  return isOwn && !part.preliminary && part.type !== 'source' && part.type !== 'tool-approval-request'
}

export type Converted = { role: string; content: Fields[]; providerOptions?: unknown }

/**
 * Leaves out a result of a provider's own tool whose call is gone, and such a call that has no result although the user has
 * spoken since. Until then its result may still come, in the next answer.
 */
function withWholePairs(messages: readonly Converted[]): Converted[] {
  const answers = messages.filter(({ role }) => role === 'assistant').flatMap(({ content }) => content)
  if (!answers.some(({ type, providerExecuted }) => providerExecuted || type === 'tool-result')) return [...messages]
  const idsOf = (parts: readonly Fields[], wanted: string): Set<unknown> =>
    new Set(parts.flatMap(({ type, toolCallId }) => (type === wanted ? [toolCallId] : [])))
  const [called, answered] = [
    idsOf(answers, 'tool-call'),
    idsOf(
      messages.flatMap(({ content }) => content),
      'tool-result',
    ),
  ]
  const lastPrompt = messages.findLastIndex(({ role }) => role === 'user')
  return messages.map((message, index) => {
    const isWhole = ({ type, toolCallId, providerExecuted }: Fields): boolean =>
      type === 'tool-result'
        ? called.has(toolCallId)
        : type !== 'tool-call' || !providerExecuted || index > lastPrompt || answered.has(toolCallId)
    return { ...message, content: message.content.filter(isWhole) }
  })
}

/** One of the SDK's messages for each that `providerMessages` gives, with no content if it is not to be sent. */
export async function convertEach(messages: readonly Message[], provider: string, files: Files): Promise<Converted[]> {
  const converted: Converted[] = []
  let calls: Fields[] = []
  let isOwn = true
  for (const message of messages) {
    const source = fieldsOf(message.source)
    const blocks = blocksOf(message)
    if (message.role === 'assistant') {
      isOwn = isOwnAnswer(source, provider)
      const parts = await toParts(
        blocks.filter((block) => isSent(block, isOwn)),
        files,
      )
      const content: Fields[] = isOwn ? parts : parts.map((part) => ({ ...part, providerOptions: undefined }))
      calls = content.filter((part) => part.type === 'tool-call' && !part.providerExecuted)
      converted.push({ role: 'assistant', content })
    } else if (blocks[0]?.type === 'tool-result') {
      const { toolCallId } = blocks[0]
      const { toolName = 'unknown', providerOptions } = calls.find((call) => call.toolCallId === toolCallId) ?? {}
      const output = await toOutput(blocks[0], files)
      converted.push({
        role: 'tool',
        content: [{ type: 'tool-result', toolCallId, toolName, output, providerOptions }],
      })
    } else if (source.role === 'tool')
      converted.push({ role: 'tool', content: isOwn ? await toParts(blocks, files) : [] })
    else
      converted.push({ role: 'user', content: await toParts(blocks, files), providerOptions: source.providerOptions })
  }
  return withNewestCacheMarks(withWholePairs(converted))
}

/** The results of one answer's calls become one message. */
export function withResultsJoined(given: readonly ModelMessage[]): ModelMessage[] {
  const messages: ModelMessage[] = []
  for (const message of given) {
    const last = messages.at(-1)
    if (last?.role === 'tool' && message.role === 'tool' && message.content[0]?.type === 'tool-result')
      messages[messages.length - 1] = { ...last, content: [...last.content, ...message.content] }
    else messages.push(message)
  }
  return messages
}

export const joined = (converted: readonly Converted[]): ModelMessage[] =>
  withResultsJoined(converted.filter(({ content }) => content.length > 0) as unknown as ModelMessage[])

export const toModelMessages = async (
  messages: readonly Message[],
  provider: string,
  files: Files,
): Promise<ModelMessage[]> => joined(await convertEach(messages, provider, files))
