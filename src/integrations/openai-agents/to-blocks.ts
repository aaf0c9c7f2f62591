// The SDK's items as content blocks. What format 0 has no place for goes under the keys `item` and `part` of a block.
import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import type { ContentBlock, Message } from '../../events/shapes.ts'
import { ToolOutput } from '../../recorder/tool-call.ts'
import { asBlock } from '../../formats/blocks.ts'

export const KEPT = 'openai-agents/'

/** The type of result that answers each type of call. */
export const RESULT_TYPES: Readonly<Record<string, string>> = {
  function_call: 'function_call_result',
  computer_call: 'computer_call_result',
  shell_call: 'shell_call_output',
  apply_patch_call: 'apply_patch_call_output',
}

export const isResult = ({ type }: Fields): boolean => Object.values(RESULT_TYPES).includes(type as string)
export const isMessage = ({ type = 'message' }: Fields): boolean => type === 'message'

/** `shownAs` has the name and type that a page gave a file. The SDK has no place for them, so they stay outside its part. */
function partBlock(given: unknown): Fields {
  const { text, shownAs, ...part } = fieldsOf(given)
  if (typeof text === 'string') return { type: 'text', text, part }
  return { type: `${KEPT}${String(part.type)}`, part: shownAs ? part : given, shownAs }
}

/** A call whose result came in the same answer was run by the provider, and awaits nothing. */
function blocksOfItem(given: Fields, answered: Set<unknown>): Fields[] {
  const { type, callId: id } = given
  if (isMessage(given)) {
    const { content, ...item } = given
    if (typeof content === 'string') return [{ type: 'text', text: content, item }]
    return itemsOf(content).map((part) => ({ ...partBlock(part), item }))
  }
  if (type === 'reasoning') {
    const text = [...blocksOf(given), ...itemsOf(given.rawContent)].map((part) => fieldsOf(part).text).join('\n')
    return [{ type, text, item: given }]
  }
  if (!Object.hasOwn(RESULT_TYPES, String(type)) || answered.has(id))
    return [{ type: `${KEPT}${String(type)}`, item: given }]
  const { name = type, arguments: text, ...item } = given
  return [
    {
      type: 'tool-call',
      id,
      name,
      arguments: text ?? JSON.stringify(item.action ?? item.operation ?? { actions: item.actions }),
      item,
    },
  ]
}

/** `nth` tells which blocks came from one item. */
export function toBlocks(items: readonly Fields[]): ContentBlock[] {
  const answered = new Set(items.filter(isResult).map(({ callId }) => callId))
  return items.flatMap((item, nth) => blocksOfItem(item, answered).map((block) => asBlock({ ...block, nth })))
}

export function toToolOutput(result: Fields, hasFailed = false): ToolOutput {
  const { type, output, status } = result
  const isError = hasFailed || status === 'failed' || status === 'incomplete'
  if (type !== 'function_call_result') {
    const text = typeof output === 'string' ? output : JSON.stringify(output ?? '')
    return new ToolOutput(
      [
        { type: 'text', text },
        { type: `${KEPT}${String(type)}`, item: result },
      ].map(asBlock),
      { isError },
    )
  }
  const text =
    typeof output === 'string' ? output : fieldsOf(output).type === 'text' ? fieldsOf(output).text : undefined
  return new ToolOutput(typeof text === 'string' ? text : [output].flat().map(partBlock).map(asBlock), { isError })
}

/** An item that an application added or changed. */
export function toMessage(item: Fields, provider: string): Omit<Message, 'id'> {
  if (isResult(item)) {
    const [callId, { content, isError }] = [String(item.callId), toToolOutput(item)]
    return {
      role: 'user',
      content: [{ type: 'tool-result', toolCallId: callId, content, isError }],
      source: { kind: 'tool', callId },
    }
  }
  const content = toBlocks([item])
  if (item.role === 'user' || item.role === 'system')
    return { role: item.role, content, source: { kind: 'plugin', plugin: 'application' } }
  return { role: 'assistant', content, source: { kind: 'model', provider, model: 'application' } }
}
