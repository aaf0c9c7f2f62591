// The workload's messages as entries for pi-durable.

const NO_COST = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 }

function toPiBlock(block) {
  if (block.type === 'reasoning') return { type: 'thinking', thinking: block.text }
  if (block.type !== 'tool-call') return block
  return { type: 'toolCall', id: block.id, name: block.name, arguments: JSON.parse(block.arguments) }
}

export function toPiEntry({ type, data, opts }) {
  const timestamp = Date.now()
  if (type === 'user/message') {
    const model = [{ role: 'user', content: data.content, timestamp }]
    return opts.surfaceOp === 'append' ? { kind: 'pi.user', model } : { kind: 'pi.compaction', head: 'self', model }
  }
  if (type === 'tool/result') {
    const [{ toolCallId, content, isError }] = data.message.content
    return {
      kind: 'pi.tool-result',
      model: [{ role: 'toolResult', toolCallId, toolName: 'tool', content, isError, timestamp }],
    }
  }
  if (type !== 'assistant/message') return undefined
  const { inputTokens: input, outputTokens: output } = data.usage
  const { provider, model } = data.message.source
  const content = data.message.content.map(toPiBlock)
  const usage = { input, output, cacheRead: 0, cacheWrite: 0, totalTokens: input + output, cost: NO_COST }
  const stopReason = content.at(-1).type === 'toolCall' ? 'toolUse' : 'stop'
  return {
    kind: 'pi.assistant',
    model: [{ role: 'assistant', content, api: provider, provider, model, usage, stopReason, timestamp }],
  }
}
