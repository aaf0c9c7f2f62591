import { setTimeout as sleep } from 'node:timers/promises'
import { openai } from '@ai-sdk/openai'
import { type InferAgentUIMessage, tool, ToolLoopAgent } from 'ai'
import { safeToRepeat } from 'turnlog/ai-sdk'
import { z } from 'zod'
import { scriptedModel } from './scripted-model'

export const model = process.env.OPENAI_API_KEY ? openai(process.env.OPENAI_MODEL ?? 'gpt-5-mini') : scriptedModel

const weather = tool({
  description: 'Gives the weather in a city.',
  inputSchema: z.object({ city: z.string() }),
  async execute({ city }, { abortSignal }) {
    // It is slow so that you have time to kill the server while it runs.
    await sleep(3000, undefined, { signal: abortSignal })
    return { city, sky: 'clear', celsius: 18 }
  },
})

const sendEmail = tool({
  description: 'Sends an email.',
  inputSchema: z.object({ to: z.string(), text: z.string() }),
  execute: ({ to }) => ({ sentTo: to }),
})

export const agent = new ToolLoopAgent({
  model,
  instructions: 'Be brief. Write plain text, without Markdown.',
  // After a crash, the weather is looked up again. An email that may have gone out is never sent a second time.
  tools: { weather: safeToRepeat(weather), sendEmail },
  toolApproval: { sendEmail: 'user-approval' },
})

export type ChatMessage = InferAgentUIMessage<typeof agent>
