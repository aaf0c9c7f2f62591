/** What Anthropic's and OpenAI's APIs refuse in a list of messages. */
export function refusals(messages) {
  const found = []
  const ids = new Set()
  let awaited = []
  const checkText = ({ type, text }) => {
    if (type === 'text' && !text.trim()) found.push('blank text')
    if (text?.isWellFormed() === false) found.push('lone surrogate')
  }
  for (const { role, content } of messages) {
    if (content.length === 0) found.push('empty message')
    content.forEach(checkText)
    if (content[0]?.type === 'tool-result') {
      if (content[0].toolCallId !== awaited.shift()) found.push('result without its call')
      content[0].content.forEach(checkText)
      continue
    }
    if (awaited.length > 0) found.push('call without a result directly after it')
    const calls = content.filter(({ type }) => type === 'tool-call')
    awaited = calls.map(({ id }) => id)
    for (const { id, name, arguments: given } of calls) {
      if (role !== 'assistant' || ids.has(id) || !/^[\w-]{1,40}$/.test(id)) found.push('bad id')
      if (!/^[\w-]{1,64}$/.test(name)) found.push('bad name')
      if (!isWellFormedObject(given)) found.push('bad arguments')
      ids.add(id)
    }
  }
  return awaited.length > 0 ? [...found, 'unanswered call'] : found
}

function isWellFormedObject(json) {
  try {
    const value = JSON.parse(json)
    return value?.constructor === Object && !/\\ud[89a-f]/.test(JSON.stringify(value))
  } catch {
    return false
  }
}
