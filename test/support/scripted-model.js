import { setTimeout as sleep } from 'node:timers/promises'

const usage = { inputTokens: { total: 12, noCache: 2, cacheRead: 10 }, outputTokens: { total: 3 } }

export const says = (text) => ({ type: 'text', text })
export const calls = (toolCallId, toolName, input = {}) => ({
  type: 'tool-call',
  toolCallId,
  toolName,
  input: JSON.stringify(input),
})

function* partsOf(part, id) {
  const { type, text, providerMetadata } = part
  if (type !== 'text' && type !== 'reasoning') return yield part
  yield { type: `${type}-start`, id }
  for (const delta of text.split(/(?= )/)) yield { type: `${type}-delta`, id, delta }
  yield { type: `${type}-end`, id, providerMetadata }
}

/** An AI SDK model. `script` gives each answer's content from the prompt. A function in it is awaited while streaming. */
export function scriptedModel(script, { provider = 'scripted', paceMs } = {}) {
  const prompts = []
  async function answer({ prompt }) {
    prompts.push(prompt)
    const content = await (Array.isArray(script) ? script[prompts.length - 1] : script(prompt))
    const asksForTool = content.some((part) => part.type === 'tool-call' && !part.providerExecuted)
    return { content, usage, finishReason: { unified: asksForTool ? 'tool-calls' : 'stop' }, warnings: [] }
  }
  async function* stream({ content, finishReason }) {
    for (const [index, item] of content.entries()) {
      if (typeof item === 'function') await item()
      else
        for (const part of partsOf(item, String(index))) {
          if (paceMs) await sleep(paceMs)
          yield part
        }
    }
    yield { type: 'finish', usage, finishReason }
  }
  return {
    specificationVersion: 'v4',
    provider,
    modelId: 'm',
    supportedUrls: { '*': [/^https:/] },
    prompts,
    doGenerate: answer,
    doStream: async (options) => ({ stream: ReadableStream.from(stream(await answer(options))) }),
  }
}
