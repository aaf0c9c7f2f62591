import { readUIMessageStream } from 'ai'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { MessageBuilder } from '../../src/conversation/page/message-builder.ts'
import { plain } from '../support/page.js'

const maybe = (value) => fc.constantFrom(undefined, value)
const providerMetadata = fc.option(fc.record({ p: fc.record({ n: fc.nat(3) }) }), { nil: undefined })
const toolCallId = fc.constantFrom('c1', 'c2')
const chunk = (type, fields = {}) =>
  fc.record({ type: Array.isArray(type) ? fc.constantFrom(...type) : fc.constant(type), ...fields })
const about = { toolCallId, providerMetadata, providerExecuted: maybe(true), toolMetadata: maybe({ a: 1 }) }
const call = { ...about, toolName: fc.constantFrom('a', 'b'), dynamic: maybe(true), title: maybe('Title') }
const id = fc.constantFrom('0', '1')

const anyChunk = fc.oneof(
  chunk(['text-start', 'reasoning-start', 'reasoning-end'], { id, providerMetadata }),
  chunk(['text-delta', 'reasoning-delta'], { id, providerMetadata, delta: fc.constantFrom('a', 'b') }),
  chunk('text-end', { id, providerMetadata, citations: maybe([]) }),
  chunk('tool-input-start', { ...call, inputEncoding: maybe('text') }),
  chunk('tool-input-available', { ...call, input: fc.nat(3) }),
  chunk('tool-input-error', { ...call, input: fc.nat(3), errorText: fc.constant('bad') }),
  chunk('tool-approval-request', {
    toolCallId,
    approvalId: id,
    reason: maybe('why'),
    isAutomatic: fc.boolean(),
    signature: maybe('s'),
  }),
  chunk('tool-approval-response', { approvalId: id, approved: fc.boolean(), reason: maybe('so'), providerMetadata }),
  chunk('tool-output-available', { ...about, output: fc.nat(3), preliminary: maybe(true) }),
  chunk('tool-output-error', { ...about, errorText: fc.constant('failed') }),
  chunk('tool-output-denied', { toolCallId }),
  chunk(['start-step', 'finish-step', 'reset-step']),
  chunk(['start', 'finish', 'message-metadata'], { messageMetadata: providerMetadata }),
  chunk(['data-a', 'data-b'], { id: maybe('d'), data: fc.nat(3), transient: maybe(true) }),
  chunk(['file', 'reasoning-file'], { url: fc.constant('u'), mediaType: fc.constant('a/b'), providerMetadata }),
  chunk('source-url', { sourceId: id, url: fc.constant('u'), title: maybe('t'), providerMetadata }),
  chunk('custom', { kind: fc.constant('a.b'), providerMetadata }),
)

/** `undefined` if the SDK refuses the chunks. */
async function readBySdk(chunks) {
  let message = { id: 'm', role: 'assistant', parts: [] }
  let hasFailed = false
  const stream = ReadableStream.from(plain([...chunks, { type: 'start', messageId: 'm' }]))
  for await (message of readUIMessageStream({ message, stream, onError: () => (hasFailed = true) }));
  return hasFailed ? undefined : plain(message)
}

test('it builds the message that the SDK’s own reader does, also with its closing chunks', () =>
  fc.assert(
    fc.asyncProperty(fc.array(anyChunk, { maxLength: 30, size: 'max' }), async (given) => {
      const [chunks, builder] = [[], new MessageBuilder()]
      for (const next of plain(given)) if (await readBySdk([...chunks, next])) chunks.push(next)
      for (const each of chunks) builder.add(each)
      expect(plain(builder.message('m'))).toEqual(await readBySdk(chunks))
      const closing = builder.closingChunks('Cut off.')
      for (const each of closing) builder.add(each)
      expect(plain(builder.message('m'))).toEqual(await readBySdk([...chunks, ...closing]))
    }),
    { numRuns: 150 },
  ))
