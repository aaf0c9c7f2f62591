// Let the recorder call any of the AI SDK's providers, and read back what each request held.
import { simulateStreamingMiddleware, wrapLanguageModel } from 'ai'
import { MockLanguageModelV4 } from 'ai/test'
import { open, requestFrom } from 'turnlog'
import { ChatRun } from 'turnlog/adapter'
import { asModel } from 'turnlog/ai-sdk'

// Stands in for a provider's model, such as anthropic('claude-sonnet-4-5').
const languageModel = wrapLanguageModel({
  middleware: simulateStreamingMiddleware(),
  model: new MockLanguageModelV4({
    doGenerate: async () => ({
      content: [{ type: 'text', text: 'Hello.' }],
      finishReason: { unified: 'stop', raw: undefined },
      usage: {
        inputTokens: { total: 9, noCache: 9, cacheRead: 0, cacheWrite: 0 },
        outputTokens: { total: 2, text: 2, reasoning: 0 },
      },
      warnings: [],
    }),
  }),
})
const config = { provider: languageModel.provider, model: languageModel.modelId }
const model = asModel(languageModel)

await using log = await open()
const chat = await log.sessions.acquire('any-provider')
await log.recorder(chat).run({ prompt: 'Hi.', config, model, settings: { topP: 0.9 } })

const answer = chat.events.findLast(({ type, surfaceOp }) => type === 'assistant/message' && surfaceOp === 'append')!
const sent = requestFrom(chat.readEvents(0, answer.seq))
console.log(sent?.settings, sent?.messages.length)
await log.sessions.release(chat)

// The outline of an adapter for another framework.
async function recordedCall(id: string, prompt: string, signal?: AbortSignal): Promise<string> {
  const run = await ChatRun.acquire(log, id, {}, signal)
  try {
    await run.prepare({ prompts: [prompt] })
    run.begin().user(prompt)
    const { text } = await run.ask({ config }, model)
    await run.close()
    return text
  } catch (error) {
    return run.fail(error)
  }
}
console.log(await recordedCall('any-provider', 'Hi again.'))
