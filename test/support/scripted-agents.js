import { setTimeout as sleep } from 'node:timers/promises'
import { setTracingDisabled, tool, Usage } from '@openai/agents-core'

setTracingDisabled(true)

export const says = (text) => ({
  type: 'message',
  role: 'assistant',
  status: 'completed',
  content: [{ type: 'output_text', text }],
})
export const calls = (callId, name) => ({ type: 'function_call', callId, name, arguments: '{}' })
export const toolOf = (name, execute, more) =>
  tool({
    name,
    description: '',
    parameters: { type: 'object', properties: {}, required: [], additionalProperties: false },
    execute,
    ...more,
  })

/** A model of the OpenAI Agents SDK. `script` gives each answer's items. `pace` is awaited after each delta. */
export class ScriptedModel {
  inputs = []

  constructor(script, pace) {
    this.script = script
    this.pace = typeof pace === 'number' ? () => sleep(pace) : pace
  }

  async getResponse({ input }) {
    this.inputs.push(input)
    const output = await (Array.isArray(this.script) ? this.script[this.inputs.length - 1] : this.script(input))
    return { id: 'r', output: structuredClone(output), usage: new Usage({ inputTokens: 12, outputTokens: 3 }) }
  }

  async *getStreamedResponse(request) {
    const response = await this.getResponse(request)
    for (const { content } of response.output.filter(({ type }) => type === 'message')) {
      for (const delta of content[0].text.split(/(?= )/)) {
        yield { type: 'output_text_delta', delta }
        await this.pace?.()
      }
    }
    yield { type: 'response_done', response }
  }
}
