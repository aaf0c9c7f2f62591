// The chats that every contender stores, and the model that answers them.
import { MockLanguageModelV4 } from 'ai/test'
import { z } from 'zod'

export const CHATS_PER_USER = 10
export const LONG_CHAT = { user: 'talker', id: 'long', turns: 500 }

function randomFrom(seed) {
  let state = (seed * 2_654_435_761 + 1) % 2_147_483_647 || 1
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647
}

const letters = randomFrom(1)
const pick = (text) => text[Math.floor(letters() * text.length)]
const syllable = () => pick('bcdfghklmnprstvw') + pick('aeiou') + pick(['', '', 'n', 'r', 's'])
/** The commonest are the shortest, as in a language. */
const WORDS = Array.from({ length: 20_000 }, (_, rank) =>
  Array.from({ length: rank < 30 ? 1 : rank < 2000 ? 2 : 3 }, syllable).join(''),
)

/** Words are drawn by Zipf's law. */
function textOf(random, words) {
  return Array.from({ length: words }, () => WORDS[Math.floor(WORDS.length ** random()) - 1]).join(' ')
}

export function turnOf(seed, chat, turn) {
  const random = randomFrom(seed * 1e6 + chat * 503 + turn)
  return { prompt: textOf(random, 20), answer: textOf(random, 150) }
}

export const chatAt = (index) => ({ user: `user-${Math.floor(index / CHATS_PER_USER)}`, id: `chat-${index}` })

/** Runs work for each index, a few at a time. */
export async function forEachOf(count, work) {
  let next = 0
  const worker = async () => {
    while (next < count) await work(next++)
  }
  await Promise.all(Array.from({ length: 8 }, worker))
}

const usage = {
  inputTokens: { total: 40, noCache: 40, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 200, text: 200, reasoning: 0 },
}
let calls = 0

/** It answers at once. With `usesTool`, it first calls `look`. */
export function modelSaying(answer, usesTool) {
  const result = (part, unified) => ({ content: [part], finishReason: { unified }, usage, warnings: [] })
  const model = new MockLanguageModelV4({
    async doGenerate({ prompt }) {
      model.doGenerateCalls.length = 0
      return usesTool && prompt.at(-1).role !== 'tool'
        ? result({ type: 'tool-call', toolCallId: `call-${calls++}`, toolName: 'look', input: '{}' }, 'tool-calls')
        : result({ type: 'text', text: answer }, 'stop')
    },
  })
  return model
}

export const LOOK = { description: 'Looks.', inputSchema: z.object({}), execute: async () => 'found' }

export const PACED = { tokens: 200, perSecond: 50 }

/** Streams the first token at once. A prompt that begins with "paced" gets the rest by the clock, and any other 10 ms later. */
export function streamingModel(answer) {
  const words = answer.split(/(?= )/)
  const usage = { inputTokens: { total: 100, noCache: 100 }, outputTokens: { total: PACED.tokens } }
  async function* parts(isPaced) {
    const began = performance.now()
    yield { type: 'text-start', id: 't' }
    for (let token = 0; token < PACED.tokens; token++) {
      const early = isPaced ? began + (token * 1000) / PACED.perSecond - performance.now() : token === 1 ? 10 : 0
      if (early > 0) await new Promise((resolve) => setTimeout(resolve, early))
      yield { type: 'text-delta', id: 't', delta: words[token % words.length] }
    }
    yield { type: 'text-end', id: 't' }
    yield { type: 'finish', usage, finishReason: { unified: 'stop' } }
  }
  return {
    ...modelSaying(answer),
    doStream: async ({ prompt }) => ({
      stream: ReadableStream.from(parts(prompt.at(-1).content[0].text.startsWith('paced'))),
    }),
  }
}
