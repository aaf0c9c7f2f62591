// Make an AI SDK agent crash-safe. Run it twice: the second run continues the same conversation.
import { randomUUID } from 'node:crypto'
import { createUIMessageStreamResponse, stepCountIs, tool, ToolLoopAgent } from 'ai'
import { MockLanguageModelV4 } from 'ai/test'
import { firstPromptTitles, open, sessionTools } from 'turnlog'
import { asSummarizer, asTitleModel, asTools, crashSafe } from 'turnlog/ai-sdk'
import * as z from 'zod'

// Stands in for a provider's model: it asks for the clock if it has one, then answers.
const model = new MockLanguageModelV4({
  doGenerate: async ({ prompt, tools }) => {
    const asks = prompt.at(-1)?.role === 'user' && tools?.some(({ name }) => name === 'clock')
    return {
      content: [
        asks
          ? { type: 'tool-call', toolCallId: randomUUID(), toolName: 'clock', input: '{}' }
          : { type: 'text', text: 'It is late.' },
      ],
      finishReason: { unified: asks ? 'tool-calls' : 'stop', raw: undefined },
      usage: {
        inputTokens: { total: 9, noCache: 9, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 3, text: 3, reasoning: 0 },
      },
      warnings: [],
    }
  },
})
const tools = { clock: tool({ inputSchema: z.object({}), execute: () => ({ now: new Date() }) }) }

await using log = await open()
const chat = crashSafe(log, 'ai-chat')
const { text } = await chat.generateText({ model, tools, stopWhen: stepCountIs(9), prompt: 'What time is it?' })
console.log(text)

log.titles.register(firstPromptTitles(asTitleModel(model)))
const searchTools = asTools(sessionTools(log.query, { cwd: process.cwd() }))
const compaction = { budget: 100_000, summarize: asSummarizer(model) }
const agent = new ToolLoopAgent({ model, tools: { ...tools, ...searchTools } })
await crashSafe(log, 'ai-chat', { compaction }).agent(agent).generate({ prompt: 'And now?' })

// What a page needs when it is reloaded.
const { messages, resumeFrom } = await chat.load()
const rest = resumeFrom === undefined ? null : createUIMessageStreamResponse({ stream: chat.reconnect(resumeFrom) })
console.log(`${messages.length} messages in ${log.location}${rest ? ', and one being written' : ''}`)
