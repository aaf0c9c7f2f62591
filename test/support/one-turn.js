// One turn through the recorder, and through each way of calling the two adapters.
import { Agent } from '@openai/agents-core'
import { jsonSchema, stepCountIs } from 'ai'
import * as aiSdk from '../../src/integrations/ai-sdk/index.ts'
import * as openaiAgents from '../../src/integrations/openai-agents/index.ts'
import { callBlock, CONFIG, text } from './events.js'
import * as items from './scripted-agents.js'
import { calls, says, scriptedModel } from './scripted-model.js'

const nameOf = (file) => (typeof file === 'string' ? file : 'PICTURE')

/** Each plays one turn in session `s`. `accept` gets each request as JSON, and throws to refuse it. */
export const FRAMEWORKS = {
  async recorder(log, { prompt, file, accept, thinks, result, compaction, modelId = 'm' }) {
    const session = await log.sessions.acquire('s')
    const attachment = file && { attachmentId: nameOf(file), mediaType: 'image/png', bytes: 1, width: 1, height: 1 }
    const model = ({ messages }) => {
      accept(JSON.stringify(messages))
      const thought = thinks ? [{ type: 'reasoning', text: 'SIGNED' }] : []
      return { content: [...thought, result && messages.at(-1).source.kind === 'user' ? callBlock('') : text('ok')] }
    }
    const content = file ? [text(prompt), { type: 'image', attachment }] : prompt
    return log
      .recorder(session)
      .run({
        prompt: content,
        config: { ...CONFIG, model: modelId },
        model,
        tools: { tool: { execute: () => result } },
        compaction,
      })
      .finally(() => log.sessions.release(session))
  },
  ...Object.fromEntries(
    ['generateText', 'streamText'].map((method) => [
      method,
      async (log, { prompt, file, accept, thinks, result, compaction, modelId = 'm' }) => {
        const model = scriptedModel((sent) => {
          accept(JSON.stringify(sent))
          return [
            ...(thinks ? [{ type: 'reasoning', text: 'SIGNED' }] : []),
            result && sent.at(-1).role === 'user' ? calls('', 'tool') : says('ok'),
          ]
        })
        model.modelId = modelId
        const picture = { type: 'file', mediaType: 'image/png', filename: nameOf(file), data: Buffer.from('pixels') }
        let failed
        const answer = await aiSdk.crashSafe(log, 's', { compaction })[method]({
          model,
          instructions: 'RULES',
          prompt: file ? [{ role: 'user', content: [text(prompt), picture] }] : prompt,
          tools: { tool: { inputSchema: jsonSchema({}), execute: () => result } },
          stopWhen: stepCountIs(3),
          onError: ({ error }) => (failed ??= error),
        })
        await answer.consumeStream?.({ onError: (error) => (failed ??= error) })
        if (failed) throw failed
      },
    ]),
  ),
  ...Object.fromEntries(
    [false, true].map((stream) => [
      stream ? 'a streamed run of Agents' : 'a run of Agents',
      async (log, { prompt, file, accept, thinks, result, compaction, modelId = 'm' }) => {
        const model = new items.ScriptedModel((input) => {
          accept(JSON.stringify(input))
          const thought = thinks ? [{ type: 'reasoning', content: [{ type: 'input_text', text: 'SIGNED' }] }] : []
          return [...thought, result && input.at(-1).role === 'user' ? items.calls('', 'tool') : items.says('ok')]
        })
        const agent = new Agent({ name: 'a', model: modelId, tools: [items.toolOf('tool', () => result)] })
        const content = [
          { type: 'input_text', text: prompt },
          { type: 'input_image', image: `https://example.com/${nameOf(file)}` },
        ]
        const input = file ? [{ role: 'user', content }] : (prompt ?? [])
        await (
          await openaiAgents
            .crashSafe(log, 's', { compaction, config: { modelProvider: { getModel: () => model } } })
            .run(agent, input, { stream })
        ).completed
      },
    ]),
  ),
}
