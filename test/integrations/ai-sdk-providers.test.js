import { createAnthropic } from '@ai-sdk/anthropic'
import { createOpenAI } from '@ai-sdk/openai'
import { generateText, jsonSchema, stepCountIs, streamText } from 'ai'
import { expect, test } from 'vitest'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { copyOfReference, hasReference } from '../support/reference.js'
import { startProviders } from '../support/provider-server.js'
import { inStore, openStore, scratch } from '../support/stores.js'

const MODELS = {
  anthropic: (settings) => createAnthropic(settings)('claude-sonnet-4-5'),
  openai: (settings) => createOpenAI(settings)('gpt-5'),
}
const inputSchema = jsonSchema({ type: 'object', properties: { city: { type: 'string' } } })
const common = {
  instructions: 'Be brief.',
  providerOptions: { openai: { store: false } },
  stopWhen: stepCountIs(5),
  tools: {
    weather: { inputSchema, execute: () => ({ at: new Date(0), degrees: -3 }) },
    broken: { inputSchema, execute: () => Promise.reject(new RangeError('no')) },
  },
}
const picture = { type: 'file', mediaType: 'image/png', data: Buffer.from('\x89PNG picture', 'latin1') }
const prompts = [[{ type: 'text', text: 'Weather here?' }, picture], 'And now?'].map((content) => ({
  role: 'user',
  content,
}))

test.each([
  ['anthropic', 'generateText'],
  ['anthropic', 'streamText'],
  ['openai', 'generateText'],
])('%s, %s: across a restart, every request is byte for byte what the SDK alone sends', async (name, method) => {
  const [alone, recorded, root] = [await startProviders(), await startProviders(), scratch()]
  const messages = []
  for (const prompt of prompts) {
    messages.push(prompt)
    const result = await { generateText, streamText }[method]({
      ...common,
      model: MODELS[name](alone.settings),
      messages,
    })
    messages.push(...(await result.responseMessages))
    await inStore(root, async (log) => {
      const { text } = await crashSafe(log, 's')[method]({
        ...common,
        model: MODELS[name](recorded.settings),
        messages: [prompt],
      })
      expect(await text).toBe('Cold.')
    })
  }
  expect(recorded.bodies).toEqual(alone.bodies)
  expect(recorded.bodies[3]).toMatch(/signed|sealed/)
  expect(recorded.bodies[3]).toContain(picture.data.toString('base64'))
})

test('a session moves between providers, and each gets only its own reasoning', async () => {
  const [{ settings, bodies }, log] = [await startProviders(), await openStore()]
  for (const name of ['anthropic', 'openai', 'anthropic'])
    await crashSafe(log, 's').generateText({ ...common, model: MODELS[name](settings), prompt: 'Weather?' })
  expect(bodies.map((body) => [/signed|Hm\./.test(body), body.includes('sealed')]).slice(3)).toEqual([
    [false, true],
    [true, false],
    [true, false],
  ])
})

test.skipIf(!hasReference).each(['unanswered-call', 'cut-arguments', 'lone-surrogate'])(
  'both providers take the reference log %s',
  async (id) => {
    const [{ settings }, log] = [await startProviders(), await openStore(copyOfReference('damaged/store'))]
    for (const make of Object.values(MODELS))
      expect(
        (await crashSafe(log, id).generateText({ ...common, model: make(settings), prompt: 'Weather?' })).text,
      ).toBe('Cold.')
  },
)
