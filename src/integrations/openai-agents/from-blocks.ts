// Stored messages as the SDK's items.
import { blocksOf, textOf } from '../../events/content.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import { isOwnAnswer } from '../../recorder/replacements.ts'
import type { SessionFiles } from '../../recorder/model-call.ts'
import { MISSING_FILE, unknownBlock } from '../../formats/stand-ins.ts'
import { loadBinary } from '../../formats/binary.ts'
import { fileIn, urlOf } from '../../formats/stored-file.ts'
import { isMessage, KEPT, RESULT_TYPES } from './to-blocks.ts'

/** A computer call can be answered only by a picture. This one is a single blank pixel. */
const NO_SCREENSHOT =
  'data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII='

type Blobs = Pick<SessionFiles, 'get'>

const isKept = ({ type }: Fields): boolean => String(type).startsWith(KEPT)

function toPart(block: Fields, textType: string): Fields {
  if (isKept(block)) return fieldsOf(block.part)
  if (block.type === 'text') return { type: textType, ...fieldsOf(block.part), text: block.text }
  return { type: textType, text: unknownBlock(block.type) }
}

/** The items of a prompt or an answer. Of another provider's answer, only the text and the calls mean anything. */
export function itemsOfMessage(role: string, blocks: readonly Fields[], isOwn: boolean): Fields[] {
  const items: Fields[] = []
  let open: { nth: unknown; content: Fields[] } | undefined
  const isAnswer = role === 'assistant'
  for (const block of blocks) {
    const item = isOwn || !isAnswer ? (block.item as Fields | undefined) : undefined
    if (block.type !== 'tool-call' && (item ? isMessage(item) : block.type === 'text' || !isAnswer)) {
      const about = item ?? { type: 'message', role, ...(isAnswer && { status: 'completed' }) }
      if (!isAnswer && block.type === 'text' && !block.part && (item || blocks.length === 1)) {
        items.push({ ...about, content: block.text })
        continue
      }
      if (!open || open.nth !== block.nth)
        items.push({ ...about, content: (open = { nth: block.nth, content: [] }).content })
      open.content.push(
        toPart(isOwn || !isAnswer ? block : { ...block, part: undefined }, isAnswer ? 'output_text' : 'input_text'),
      )
      continue
    }
    open = undefined
    if (block.type !== 'tool-call') items.push(...(item ? [item] : []))
    else if (item && item.type !== 'function_call') items.push({ ...item, callId: block.id })
    else items.push({ type: 'function_call', ...item, callId: block.id, name: block.name, arguments: block.arguments })
  }
  return items
}

function resultItem(result: Fields, { type: callType, callId, name, namespace, caller }: Fields): Fields {
  const blocks = blocksOf(result)
  const text = textOf(result)
  const type = RESULT_TYPES[String(callType)]
  const whole = blocks.find(({ item }) => fieldsOf(item).type === type)?.item
  if (whole) return { ...whole, callId }
  const about = { type, callId, ...(caller !== undefined && { caller }) }
  if (callType === 'computer_call') return { ...about, output: { type: 'computer_screenshot', data: NO_SCREENSHOT } }
  if (callType === 'apply_patch_call') return { ...about, status: 'failed', output: text }
  if (callType === 'shell_call')
    return { ...about, output: [{ stdout: '', stderr: text, outcome: { type: 'exit', exitCode: 1 } }] }
  const parts = blocks.filter(({ item }) => !item)
  const isPlain = parts.every((block) => block.type === 'text' && !block.part)
  const output = isPlain ? { type: 'text', text } : parts.map((block) => toPart(block, 'input_text'))
  return { ...about, name, ...(namespace !== undefined && { namespace }), status: 'completed', output }
}

/** A file that was imported, or that another adapter stored. */
async function foreignFile(block: Fields, blobs: Blobs): Promise<Fields | undefined> {
  const file = isKept(block) ? undefined : await fileIn(block, blobs)
  if (!file) return undefined
  const part = file.mediaType.startsWith('image')
    ? { type: 'input_image', image: urlOf(file) }
    : { type: 'input_file', file: urlOf(file), filename: file.filename ?? 'file' }
  return { type: KEPT + part.type, part }
}

async function loadBlocks(message: unknown, blobs: Blobs): Promise<Fields[]> {
  const load = async (block: Fields): Promise<Fields> =>
    (await foreignFile(block, blobs)) ??
    (await loadBinary(block, blobs)) ??
    (isKept(block)
      ? { type: 'text', text: MISSING_FILE, nth: block.nth }
      : { ...block, item: undefined, part: undefined })
  return Promise.all(blocksOf(message).map(load))
}

/** The items of each message that `providerMessages` gives, in which each result follows its call. */
export async function itemsOfEach(
  messages: readonly Message[],
  provider: string | undefined,
  blobs: Blobs,
): Promise<Fields[][]> {
  const items: Fields[][] = []
  let calls: Fields[] = []
  for (const message of messages) {
    const [first] = blocksOf(message)
    if (first?.type === 'tool-result') {
      const call = calls.find(({ callId }) => callId === first.toolCallId)!
      items.push([resultItem({ content: await loadBlocks(first, blobs) }, call)])
      continue
    }
    const isOwn = isOwnAnswer(fieldsOf(message.source), provider)
    calls = itemsOfMessage(message.role, await loadBlocks(message, blobs), isOwn)
    items.push(calls)
  }
  return items
}
