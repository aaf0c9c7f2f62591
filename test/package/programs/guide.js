import { Agent, setTracingDisabled, Usage } from '@openai/agents-core'
import { crashSafe } from 'turnlog/openai-agents'

setTracingDisabled(true)

const said = { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'An ammonite.' }] }
const agent = new Agent({ name: 'Guide', model: { getResponse: async () => ({ output: [said], usage: new Usage() }) } })

export const askGuide = async (log) => (await crashSafe(log, 'tour').run(agent, 'What else is there?')).finalOutput
