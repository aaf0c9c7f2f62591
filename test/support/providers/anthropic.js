import { createHash } from 'node:crypto'

const blocksIn = (message, ...types) => (message?.content ?? []).filter(({ type }) => types.includes(type))
const signatureOf = (messages) => createHash('sha1').update(JSON.stringify(messages)).digest('hex')
const hasOnlyResults = (message) => blocksIn(message, 'tool_result').length === message.content.length

function unansweredSearches(messages) {
  const answered = messages
    .flatMap((message) => blocksIn(message, 'web_search_tool_result'))
    .map(({ tool_use_id }) => tool_use_id)
  const made = messages.flatMap((message) => blocksIn(message, 'server_tool_use')).map(({ id }) => id)
  return { open: made.filter((id) => !answered.includes(id)), orphans: answered.filter((id) => !made.includes(id)) }
}

export const anthropic = {
  path: /\/messages$/,
  rules: {
    // The API's error, as quoted in anthropics/claude-code#8210.
    'each tool_use has its tool_result in the next message': ({ messages }) =>
      [...messages, undefined].every(
        (message, at) =>
          String(blocksIn(messages[at - 1], 'tool_use').map(({ id }) => id)) ===
          String(blocksIn(message, 'tool_result').map(({ tool_use_id }) => tool_use_id)),
      ),
    // The API's error, as quoted in aliasrobotics/cai#182.
    'no text block is empty': ({ messages }) =>
      messages.every((message) => blocksIn(message, 'text').every(({ text }) => text !== '')),
    // "Thinking Binding Controls", in the docs of @ai-sdk/anthropic.
    'thinking is bound to the messages before it': ({ messages }) =>
      messages.every((message, at) =>
        blocksIn(message, 'thinking').every(({ signature }) => signature === signatureOf(messages.slice(0, at))),
      ),
    // Our own reading of the API: a server tool's result may come one answer late, and no later.
    'a server tool has its result, and a result its call': ({ messages }) => {
      const { open, orphans } = unansweredSearches(messages)
      return orphans.length === 0 && (open.length === 0 || hasOnlyResults(messages.at(-1)))
    },
  },
  lastOf({ messages }) {
    const { role, content } = messages.at(-1)
    return {
      role: content.at(-1).type === 'tool_result' ? 'tool' : role,
      text: blocksIn({ content }, 'text').at(-1)?.text,
    }
  },
  answer({ messages, tools = [] }, { id, calls, searches, tokens }) {
    const found = (search) => ({ type: 'web_search_tool_result', tool_use_id: search, content: [] })
    const search = { type: 'server_tool_use', id: `srvtoolu_${id}`, name: 'web_search', input: { query: 'tides' } }
    const content = [
      ...unansweredSearches(messages).open.map(found),
      { type: 'thinking', thinking: 'Hm.', signature: signatureOf(messages) },
      ...(searches && tools.some(({ name }) => name === 'web_search')
        ? [search, ...(calls.length > 0 ? [] : [found(search.id)])]
        : []),
      { type: 'text', text: 'Fine then.' },
      ...calls.map((name) => ({ type: 'tool_use', id: `toolu_${name}_${id}`, name, input: {} })),
    ]
    return {
      type: 'message',
      id,
      content,
      stop_reason: calls.length > 0 ? 'tool_use' : 'end_turn',
      usage: { input_tokens: tokens, output_tokens: 1 },
    }
  },
}
