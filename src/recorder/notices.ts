// Short notices in the place of what a provider may refuse. Each function gives the same object if it changes nothing.
import { NO_PROVIDER } from '../conversation/reasons.ts'
import { blocksOf, textOf } from '../events/content.ts'
import { type Fields, fieldsOf, walkJson } from '../events/json.ts'
import type { Message } from '../events/shapes.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'

/** In characters. Longer text may be why a request was refused, and is then cut to its start and its end. */
const OVERSIZED = 20_000
const KEPT_OF_OVERSIZED = 4000
const NO_ATTACHMENT = '[An attachment was here. It was left out, because the request was refused with it.]'
const WITHHELD = '[A prompt or a result was here. It was left out, because every request with it was refused.]'

/** A file of any adapter: its type says so, or it holds stored bytes. */
export function isAttachment(block: Fields): boolean {
  if (block.type === 'text' || block.type === 'reasoning' || block.type === 'tool-call' || block.type === 'tool-result')
    return false
  let holdsBlob = false
  walkJson(block, (each) => void (holdsBlob ||= '$blob' in each))
  return holdsBlob || /(image|file|audio)$/.test(String(block.type))
}

export function startAndEnd(text: string, kept: number): string {
  const notice = `\n[${text.length - kept} characters were left out here, because the whole is too long.]\n`
  return (text.slice(0, kept / 2) + notice + text.slice(-kept / 2)).toWellFormed()
}

export function withContent(node: SurfaceNode, content: readonly Fields[], source?: Fields): SurfaceNode {
  const message = messageIn(node)
  const blocks = node.type === 'tool/result' ? [{ ...message.content[0], content }] : content
  const changed = { ...message, content: blocks, source: source ?? message.source }
  return { ...node, data: node.type === 'user/message' ? changed : { ...fieldsOf(node.data), message: changed } }
}

const blocksOfNode = (node: SurfaceNode): Fields[] =>
  blocksOf(node.type === 'tool/result' ? messageIn(node).content[0] : messageIn(node))

/** A prompt or a result with more than `longest` characters of text, cut to `kept`. Its attachments stay. */
export function shortened(node: SurfaceNode, longest: number, kept: number): SurfaceNode {
  const content = blocksOfNode(node)
  const text = node.type === 'assistant/message' ? '' : textOf({ content })
  if (text.length <= longest) return node
  return withContent(node, [{ type: 'text', text: startAndEnd(text, kept) }, ...content.filter(isAttachment)])
}

export const hasFiles = (node: SurfaceNode): boolean => blocksOfNode(node).some(isAttachment)

function withoutFiles(node: SurfaceNode): SurfaceNode {
  if (!hasFiles(node)) return node
  // An adapter numbers the blocks that came from one item, and a notice belongs where its file was.
  const notice = ({ nth }: Fields): Fields => ({ type: 'text', text: NO_ATTACHMENT, ...(nth !== undefined && { nth }) })
  return withContent(
    node,
    blocksOfNode(node).map((block) => (isAttachment(block) ? notice(block) : block)),
  )
}

/** The AI SDK keeps a provider's id of a block in its `providerOptions`, and the Agents SDK in its item. */
const refersToProvider = ({ type, providerOptions, item }: Fields): boolean =>
  (type !== 'text' && type !== 'tool-call') || providerOptions !== undefined || fieldsOf(item).id !== undefined

/** Reasoning and what the provider ran itself go, and with them all that refers to the provider's own records. */
function unsigned(node: SurfaceNode): SurfaceNode {
  const { replayState, ...source } = fieldsOf(messageIn(node).source)
  const content = blocksOfNode(node)
  const isSigned = replayState !== undefined || content.some((block) => !isAttachment(block) && refersToProvider(block))
  if (node.type !== 'assistant/message' || !isSigned) return node
  const plain = content.filter((block) => block.type === 'text' || block.type === 'tool-call' || isAttachment(block))
  return withContent(node, plain, { ...source, provider: NO_PROVIDER })
}

/** From the change that loses least to the one that loses most. */
export const CHANGES = ['unsigned', 'shortened', 'withoutFiles', 'withheld'] as const
export type Change = (typeof CHANGES)[number]

const CHANGERS: Record<Change, (node: SurfaceNode) => SurfaceNode> = {
  unsigned,
  shortened: (node) => shortened(node, OVERSIZED, KEPT_OF_OVERSIZED),
  withoutFiles,
  withheld: (node) => withContent(node, [{ type: 'text', text: WITHHELD }]),
}

export const withChanges = (node: SurfaceNode, changes: readonly Change[]): SurfaceNode =>
  changes.reduce((changed, change) => CHANGERS[change](changed), node)

function nodeOf(message: Message): SurfaceNode {
  if (message.role === 'assistant') return { seq: 0, type: 'assistant/message', data: { message } }
  return message.source.kind === 'tool'
    ? { seq: 0, type: 'tool/result', data: { message } }
    : { seq: 0, type: 'user/message', data: message }
}

/** The same changes, for a message that an application made of one of the log's. */
export const messageWithChanges = (message: Message, changes: readonly Change[]): Message =>
  messageIn(withChanges(nodeOf(message), changes))

export const shortenedMessage = (message: Message, longest: number, kept: number): Message =>
  messageIn(shortened(nodeOf(message), longest, kept))

/** A message's text, or that of the result in it. */
export const wholeTextOf = (message: Message): string =>
  textOf(message.source.kind === 'tool' ? message.content[0] : message)
