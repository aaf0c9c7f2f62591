const idsOf = (input, type) => String(input.filter((item) => item.type === type).map(({ call_id }) => call_id))
const textOf = (content) => (typeof content === 'string' ? content : content?.findLast(({ text }) => text)?.text)

export const responses = {
  path: /\/responses$/,
  rules: {
    // Our own reading of the API, by analogy with Chat Completions.
    'each function call has its output': ({ input }) =>
      idsOf(input, 'function_call') === idsOf(input, 'function_call_output'),
    // The API's error, as quoted in vercel/ai#7099.
    'reasoning is followed by an item of its response': ({ input }) =>
      input.every(({ id }, at) => !id?.startsWith('rs_') || (input[at + 1]?.role !== 'user' && at + 1 < input.length)),
    // Our own reading of the API: it stores no response that was cancelled.
    'no item is of a cancelled response': ({ input }, { cancelled }) =>
      input.every(({ id }) => !cancelled.has(id?.split('_').at(-1))),
  },
  lastOf({ input }) {
    const { type, role = 'assistant', content } = input.at(-1)
    return { role: type === 'function_call_output' ? 'tool' : role, text: textOf(content) }
  },
  answer(_, { id, calls, tokens }) {
    const output = [
      { type: 'reasoning', id: `rs_${id}`, summary: [{ type: 'summary_text', text: 'Hm.' }] },
      {
        type: 'message',
        id: `msg_${id}`,
        role: 'assistant',
        status: 'completed',
        content: [{ type: 'output_text', text: 'Fine then.', annotations: [] }],
      },
      ...calls.map((name) => ({
        type: 'function_call',
        id: `fc_${name}_${id}`,
        call_id: `call_${name}_${id}`,
        name,
        arguments: '{}',
        status: 'completed',
      })),
    ]
    return {
      id,
      created_at: 0,
      model: 'm',
      status: 'completed',
      output,
      usage: { input_tokens: tokens, output_tokens: 1 },
    }
  },
}

function resultsAfter(messages, at) {
  const end = messages.findIndex(({ role }, index) => index > at && role !== 'tool')
  return messages.slice(at + 1, end < 0 ? undefined : end).map(({ tool_call_id }) => tool_call_id)
}

const chatWith = (callId) => ({
  rules: {
    // The API's errors, as quoted in evalstate/fast-agent#314 and microsoft/promptflow#3130.
    'tool messages answer the tool_calls before them': ({ messages }) =>
      messages.every(
        ({ role, tool_calls = [] }, at) =>
          role === 'tool' || String(tool_calls.map(({ id }) => id)) === String(resultsAfter(messages, at)),
      ),
  },
  lastOf: ({ messages }) => ({ role: messages.at(-1).role, text: textOf(messages.at(-1).content) }),
  answer(_, { id, calls, tokens }) {
    const tool_calls = calls.map((name, at) => ({
      id: callId(id, at),
      type: 'function',
      function: { name, arguments: '{}' },
    }))
    const message = { role: 'assistant', content: 'Fine then.', ...(calls.length > 0 && { tool_calls }) }
    const choices = [{ index: 0, message, finish_reason: calls.length > 0 ? 'tool_calls' : 'stop' }]
    return {
      id,
      object: 'chat.completion',
      created: 0,
      model: 'm',
      choices,
      usage: { prompt_tokens: tokens, completion_tokens: 1, total_tokens: tokens + 1 },
    }
  },
})

export const chat = { ...chatWith((id, at) => `call_${at}_${id}`), path: /^\/openai\/chat\/completions$/ }

const likeChat = chatWith((id, at) => `${at}${id}`.padEnd(9, 'x'))

export const mistral = {
  ...likeChat,
  path: /^\/mistral\/chat\/completions$/,
  rules: {
    ...likeChat.rules,
    // The API's error, as quoted in anomalyco/opencode#1680.
    'an id has nine letters and digits': ({ messages }) =>
      messages.every(({ tool_calls = [] }) => tool_calls.every(({ id }) => /^[a-z\d]{9}$/i.test(id))),
    // The API's error, as quoted in datapizza-labs/datapizza-ai#98.
    'no user message follows a tool message': ({ messages }) =>
      messages.every(({ role }, at) => role !== 'user' || messages[at - 1]?.role !== 'tool'),
  },
}
