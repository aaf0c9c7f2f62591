import { isRewindMarker, NO_PROVIDER } from '../conversation/reasons.ts'
import { blocksOf } from '../events/content.ts'
import { type Fields, fieldsOf } from '../events/json.ts'
import type { Message } from '../events/shapes.ts'
import { pairCalls } from '../session/call-pairs.ts'
import type { Session } from '../session/session.ts'
import { messageIn, originalSeqOf, type SurfaceNode } from '../session/surface.ts'
import { sendableCall, sendableContent, sendableOutput } from './provider-blocks.ts'
import { bindsReasoning, callIdFor, inTurnOrder, signerOf } from './provider-quirks.ts'
import { isOwnAnswer } from './replacements.ts'

export interface ProviderTarget {
  /** As in the request's `config`. Without it, every answer is taken to be this provider's own. */
  readonly provider?: string
  /** Behind a gateway, the model's id tells whose rules and signatures hold. */
  readonly model?: string
}

/** With `changedAt`, it differs from the log, and requests have had it so since that seq. */
export type NodeToSend = SurfaceNode & { readonly changedAt?: number }

export const ID_THAT_ALL_TAKE = /^[\w-]{1,40}$/
export const NO_RESULT = 'No result was recorded for this call. Check whether it took effect before you make it again.'
export const LEFT_OVER = 'This is the output of a tool call that is no longer in the conversation:'

const withContent = (message: Message, content: readonly Fields[]): Message => ({ ...message, content }) as Message

/** The marker of a rewind stands before the copies that it restores, and changes nothing that they were made with. */
const changedAt = (node: SurfaceNode): number => (isRewindMarker(messageIn(node)) ? -1 : originalSeqOf(node))

function resultFor(callId: string, node: SurfaceNode | undefined): Message {
  const message = node && messageIn(node)
  const [block = { isError: true, content: [{ type: 'text', text: NO_RESULT }] }] = blocksOf(message)
  const content = [{ ...block, type: 'tool-result', toolCallId: callId, content: sendableOutput(block) }]
  return {
    id: message?.id ?? `no-result-${callId}`,
    role: 'user',
    content,
    source: { kind: 'tool', callId },
  } as Message
}

function leftOver(result: Message): Message {
  const content = [{ type: 'text', text: LEFT_OVER }, ...sendableOutput(blocksOf(result)[0] ?? {})]
  return withContent({ ...result, source: { kind: 'plugin', plugin: 'turnlog' } }, content)
}

/** Arguments are parsed once and not for each request. Calls are frozen, so this cannot go stale. */
const ownCalls = new WeakMap<Fields, Fields>()

function callToSend(block: Fields, isOwn: boolean): Fields {
  if (!isOwn) return sendableCall(block, false)
  if (!ownCalls.has(block)) ownCalls.set(block, Object.freeze(sendableCall(block, true)))
  return ownCalls.get(block)!
}

/** Blank text is part of what was signed if it stands between two blocks of reasoning, or has the provider's data on it. */
function isSignedBlank(blocks: readonly Fields[], index: number): boolean {
  const { type, text, providerOptions } = blocks[index]!
  if (type !== 'text' || typeof text !== 'string' || text.trim()) return false
  return (
    providerOptions !== undefined ||
    (text !== '' && [index - 1, index + 1].every((at) => blocks[at]?.type === 'reasoning'))
  )
}

/**
 * The messages of some surface nodes. A later node changes no earlier message, but for a result that comes late. A node
 * whose seq is above a later one's is a replacement, so the later one was made without it.
 */
export function messagesToSend(nodes: readonly NodeToSend[], target: ProviderTarget): Message[] {
  const provider = target.provider && signerOf(target)
  const calls = pairCalls(nodes)
  const answers = new Set(calls.map(({ answeredAt }) => answeredAt))
  const usedIds = new Set<string>()
  let nextCall = 0
  let newestSeq = -1

  const uniqueId = (given: unknown, isOwn: boolean, seq: number): string => {
    const usable =
      typeof given === 'string' && (isOwn ? given.isWellFormed() : ID_THAT_ALL_TAKE.test(given)) ? given : ''
    let id = usable && callIdFor(provider, usable)
    for (let count = 0; !id || usedIds.has(id); count++) id = callIdFor(provider, `call_${seq}_${count}`)
    usedIds.add(id)
    return id
  }

  const exchange = (answer: Message, node: SurfaceNode): Message[] => {
    const { data } = node
    const seq = originalSeqOf(node)
    const { replayState, ...source } = fieldsOf(answer.source)
    // The provider kept no record of an answer that was stopped, and its reasoning may lack a signature. Erasing takes both away.
    const isUnsigned = fieldsOf(data).interrupted === true || source.unsigned === true
    if (isUnsigned) source.provider = NO_PROVIDER
    // Only the provider that signed reasoning can take it back.
    const isOwn = isOwnAnswer(source, provider)
    const isSigned = isOwn && !(newestSeq > seq && bindsReasoning(provider))
    const results: Message[] = []
    const content = blocksOf(answer).flatMap((block, index, blocks) => {
      if (isSigned && isSignedBlank(blocks, index)) return [block]
      if (block.type !== 'tool-call') return block.type === 'reasoning' && !isSigned ? [] : sendableContent(block)
      const id = uniqueId(block.id, isOwn, seq)
      results.push(resultFor(id, nodes[calls[nextCall++]!.answeredAt ?? -1]))
      return [{ ...callToSend(block, isOwn), id }]
    })
    if (content.every(({ type, text }) => type === 'reasoning' || (type === 'text' && !String(text).trim()))) return []
    const isAsStored = isSigned || (replayState === undefined && !isUnsigned)
    return [withContent(isAsStored ? answer : ({ ...answer, source } as Message), content), ...results]
  }

  const messages = nodes.flatMap((node, index) => {
    const message = messageIn(node)
    newestSeq = Math.max(newestSeq, node.changedAt ?? 0, changedAt(node))
    if (node.type === 'assistant/message') return exchange(message, node)
    if (node.type === 'tool/result') return answers.has(index) ? [] : [leftOver(message)]
    const content = blocksOf(message).flatMap(sendableContent)
    return content.length > 0 ? [withContent(message, content)] : []
  })
  return inTurnOrder(provider, messages)
}

/** A session's messages, mended where a provider would refuse them. The log and `deriveMessages()` stay verbatim. */
export const providerMessages = (session: Session, target: ProviderTarget = {}): Message[] =>
  messagesToSend(session.surfaceNodes, target)
