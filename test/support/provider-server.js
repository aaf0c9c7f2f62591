// Speaks enough of Anthropic's and OpenAI's APIs to think, call a tool and answer, and refuses what they refuse.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'

const idsOf = (message, type, key) =>
  (message?.content ?? []).filter((block) => block.type === type).map((block) => block[key])

function anthropic({ messages }, count) {
  for (const [index, message] of [...messages, undefined].entries()) {
    const asked = idsOf(messages[index - 1], 'tool_use', 'id')
    if (String(asked) !== String(idsOf(message, 'tool_result', 'tool_use_id')))
      throw new Error('calls and results differ')
    if (idsOf(message, 'text', 'text').some((text) => !text.trim())) throw new Error('blank text')
    if (idsOf(message, 'thinking', 'signature').some((signature) => signature !== 'signed'))
      throw new Error('bad signature')
  }
  const isPrompt = messages.at(-1).content.at(-1).type !== 'tool_result'
  const use = (name) => ({ type: 'tool_use', id: `toolu_${name}${count}`, name, input: { city: 'Oslo' } })
  const content = isPrompt
    ? [{ type: 'thinking', thinking: 'Hm.', signature: 'signed' }, use('weather'), use('broken')]
    : [{ type: 'text', text: 'Cold.' }]
  return {
    type: 'message',
    id: 'msg',
    content,
    stop_reason: isPrompt ? 'tool_use' : 'end_turn',
    usage: { input_tokens: 1, output_tokens: 1 },
  }
}

function* anthropicEvents({ content, stop_reason, ...message }) {
  yield { type: 'message_start', message }
  for (const [index, block] of content.entries()) {
    const { text, thinking, signature, input } = block
    const deltas = {
      text: [{ type: 'text_delta', text }],
      thinking: [
        { type: 'thinking_delta', thinking },
        { type: 'signature_delta', signature },
      ],
      tool_use: [{ type: 'input_json_delta', partial_json: JSON.stringify(input) }],
    }
    yield {
      type: 'content_block_start',
      index,
      content_block: { ...block, text: '', thinking: '', signature: '', input: {} },
    }
    for (const delta of deltas[block.type]) yield { type: 'content_block_delta', index, delta }
    yield { type: 'content_block_stop', index }
  }
  yield { type: 'message_delta', delta: { stop_reason }, usage: message.usage }
  yield { type: 'message_stop' }
}

function openai({ input }, count) {
  const ids = (type) => String(input.filter((item) => item.type === type).map((item) => item.call_id))
  if (ids('function_call') !== ids('function_call_output')) throw new Error('calls and results differ')
  if (input.some((item) => item.type === 'reasoning' && item.encrypted_content !== 'sealed'))
    throw new Error('bad reasoning')
  const use = (name) => ({
    type: 'function_call',
    id: `fc_${name}${count}`,
    call_id: `call_${name}${count}`,
    name,
    arguments: '{"city": "Oslo"}',
  })
  const output =
    input.at(-1).type === 'function_call_output'
      ? [
          {
            type: 'message',
            id: `msg_${count}`,
            role: 'assistant',
            content: [{ type: 'output_text', text: 'Cold.', annotations: [] }],
          },
        ]
      : [
          { type: 'reasoning', id: `rs_${count}`, encrypted_content: 'sealed', summary: [] },
          use('weather'),
          use('broken'),
        ]
  return { id: 'resp', created_at: 0, model: 'm', output, usage: { input_tokens: 1, output_tokens: 1 } }
}

export async function startProviders() {
  const bodies = []
  const server = createServer(async (request, response) => {
    const body = await readText(request)
    const asked = JSON.parse(body)
    try {
      const answer = (request.url.endsWith('/messages') ? anthropic : openai)(asked, bodies.push(body))
      const events = asked.stream && [...anthropicEvents(answer)].map((event) => `data: ${JSON.stringify(event)}\n\n`)
      response.setHeader('content-type', events ? 'text/event-stream' : 'application/json')
      response.end(events ? events.join('') : JSON.stringify(answer))
    } catch ({ message }) {
      response.writeHead(400).end(JSON.stringify({ type: 'error', error: { type: 'invalid_request_error', message } }))
    }
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  return { bodies, settings: { baseURL: `http://127.0.0.1:${server.address().port}`, apiKey: 'none' } }
}
