// A model that follows a script, so that the app needs no key.
import { generateId, type LanguageModel, simulateReadableStream } from 'ai'

type Model = Extract<LanguageModel, { specificationVersion: 'v4' }>
type Prompt = Parameters<Model['doStream']>[0]['prompt']
type Chunk = Awaited<ReturnType<Model['doStream']>>['stream'] extends ReadableStream<infer Part> ? Part : never

const usage = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
}
const STORY = 'The keeper climbed the stairs, lit the lamp, and wrote the night down in the log. '.repeat(20)

const say = (text: string): Chunk[] => [
  { type: 'text-start', id: 'text' },
  ...text.split(/(?<= )/).map((delta): Chunk => ({ type: 'text-delta', id: 'text', delta })),
  { type: 'text-end', id: 'text' },
  { type: 'finish', usage, finishReason: { unified: 'stop', raw: undefined } },
]

const call = (toolName: string, input: object): Chunk[] => [
  { type: 'tool-call', toolCallId: generateId(), toolName, input: JSON.stringify(input) },
  { type: 'finish', usage, finishReason: { unified: 'tool-calls', raw: undefined } },
]

function lastPromptIn(prompt: Prompt): { text: string; files: number } {
  const parts = prompt.findLast((message) => message.role === 'user')?.content ?? []
  return {
    text: parts.map((part) => (part.type === 'text' ? part.text : '')).join(''),
    files: parts.filter(({ type }) => type === 'file').length,
  }
}

function answerTo(prompt: Prompt): Chunk[] {
  const last = prompt.at(-1)
  const result = last?.role === 'tool' ? last.content.findLast((part) => part.type === 'tool-result') : undefined
  if (result && result.output.type !== 'json') return say('That call gave no result, so I will leave it there.')
  if (result) return say(result.toolName === 'weather' ? 'It is clear there, and 18 degrees.' : 'The email is sent.')

  const { text, files } = lastPromptIn(prompt)
  if (files > 0) return say(`I have your ${files === 1 ? 'file' : `${files} files`}, and so will a reload.`)
  if (/weather/i.test(text)) return call('weather', { city: / in ([^?.]+)/.exec(text)?.[1] ?? 'Oslo' })
  if (/email/i.test(text)) return call('sendEmail', { to: 'team@example.com', text })
  if (/story/i.test(text)) return say(STORY)
  const count = prompt.filter(({ role }) => role === 'user').length
  return say(`That is prompt ${count} of this chat: "${text}". Ask me for the weather, an email or a story.`)
}

export const scriptedModel: Model = {
  specificationVersion: 'v4',
  provider: 'scripted',
  modelId: 'scripted',
  supportedUrls: {},
  doStream: async ({ prompt }) => ({
    stream: simulateReadableStream({ chunks: answerTo(prompt), chunkDelayInMs: 30 }),
  }),
  doGenerate: () => Promise.reject(new Error('the scripted model only streams')),
}
