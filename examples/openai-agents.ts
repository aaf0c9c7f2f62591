// Make an agent of the OpenAI Agents SDK crash-safe. Run it twice: the second run continues the same conversation.
import { randomUUID } from 'node:crypto'
import { Agent, type AgentOutputItem, type Model, setTracingDisabled, tool, Usage } from '@openai/agents-core'
import { firstPromptTitles, open, sessionTools } from 'turnlog'
import { asSummarizer, asTitleModel, asTools, crashSafe } from 'turnlog/openai-agents'
import * as z from 'zod'

setTracingDisabled(true)

// Stands in for a provider's model: it asks for the clock if it has one, then answers.
const model: Model = {
  async getResponse({ input, tools }) {
    const asks = tools.length > 0 && Array.isArray(input) && input.at(-1)?.type !== 'function_call_result'
    const item: AgentOutputItem = asks
      ? { type: 'function_call', callId: randomUUID(), name: 'clock', arguments: '{}' }
      : {
          type: 'message',
          role: 'assistant',
          status: 'completed',
          content: [{ type: 'output_text', text: 'It is late.' }],
        }
    return { output: [item], usage: new Usage() }
  },
  getStreamedResponse() {
    throw new Error('this model does not stream')
  },
}
const clock = { name: 'clock', description: 'The time now', parameters: z.object({}), execute: () => new Date() }
const agent = new Agent({ name: 'Timekeeper', model, tools: [tool(clock)] })

await using log = await open()
const chat = crashSafe(log, 'agents-chat')
const { finalOutput } = await chat.run(agent, 'What time is it?')
console.log(finalOutput)

log.titles.register(firstPromptTitles(asTitleModel(model)))
const searchTools = asTools(sessionTools(log.query, { cwd: process.cwd() }))
const compaction = { budget: 100_000, summarize: asSummarizer(model) }
const careful = agent.clone({ tools: [tool({ ...clock, needsApproval: true }), ...searchTools] })
await crashSafe(log, 'agents-chat', { compaction }).run(careful, 'And now?')

// Later, perhaps in another process.
const state = await chat.paused(careful)
for (const request of state?.getInterruptions() ?? []) state?.approve(request)
if (state) await chat.run(careful, state)
console.log(`${(await chat.session.getItems()).length} items in ${log.location}`)
