// Errors and ids as real providers' packages give them, and what a gateway hides.
import { createAmazonBedrock } from '@ai-sdk/amazon-bedrock'
import { createOpenAI } from '@ai-sdk/openai'
import { createOpenRouter } from '@openrouter/ai-sdk-provider'
import { describe, expect, test, vi } from 'vitest'
import { firstPromptTitles, providerMessages, textOf } from '../../src/index.ts'
import { asModel, chatRoutes, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { callBlock, text } from '../support/events.js'
import { PICTURE } from '../support/foreign-chats.js'
import { gist } from '../support/page.js'
import { clientOf } from '../support/routes.js'
import { calls, says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

globalThis.AI_SDK_LOG_WARNINGS = false
vi.spyOn(console, 'error').mockImplementation(() => {})

const offline = (fetch) => ({ apiKey: 'none', baseURL: 'http://provider.test', region: 'us-east-1', fetch })
const sse = (...events) => new Response(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''))

async function server(agent, options) {
  const log = await openStore()
  const client = clientOf(chatRoutes({ log, tenant: () => 'ann', agent, ...options }))
  return { log, ...client, page: await client.tab() }
}

test.each([
  ['generateText', 'flagged'],
  ['streamText', 'flagged'],
  ['generateText', 'prompt is too long'],
  ['streamText', 'prompt is too long'],
])('a refusal inside a 200 blocks no later prompt: %s, %s', async (method, message) => {
  const error = { code: 400, message }
  const answer = { role: 'assistant', content: 'ok' }
  async function fetch(_, { body }) {
    const choices = [{ index: 0, delta: answer, message: answer, finish_reason: 'stop' }]
    const reply = body.includes('POISON') ? { error } : { id: 'g', choices }
    return JSON.parse(body).stream ? sse(reply) : Response.json(reply)
  }
  const model = createOpenRouter(offline(fetch))('anthropic/claude-sonnet-4.5')
  const chat = crashSafe(await openStore(), 'c')
  const seen = []
  for (const prompt of ['Hello.', 'POISON', 'Next.', 'Again.', 'More.']) {
    const errors = []
    const result = await chat[method]({ model, prompt, onError: (each) => void errors.push(each) }).catch(
      () => void errors.push(1),
    )
    await result?.consumeStream?.()
    seen.push(errors.length > 0 ? 'failed' : await result.text)
  }
  expect(seen).toEqual(['ok', 'failed', 'ok', 'ok', 'ok'])
})

test('an answer that OpenAI has forgotten is sent as its text', async () => {
  const [known, inputs] = [new Set(), []]
  async function fetch(_, { body }) {
    const { input } = JSON.parse(body)
    const id = `msg_${inputs.push(JSON.stringify(input))}`
    if (input.some((item) => item.type === 'item_reference' && !known.has(item.id)))
      return Response.json(
        { error: { message: 'No such item', type: 'invalid_request_error', code: null } },
        { status: 404 },
      )
    known.add(id)
    const content = [{ type: 'output_text', text: 'Try Lisbon.', annotations: [] }]
    return Response.json({ id, output: [{ type: 'message', role: 'assistant', id, content }] })
  }
  const [model, chat] = [createOpenAI(offline(fetch))('gpt-4.1'), crashSafe(await openStore(), 'c')]
  await chat.generateText({ model, prompt: 'Where?' })
  known.clear()
  for (const prompt of ['When?', 'How?']) await chat.generateText({ model, prompt })
  const before = inputs.length
  await chat.generateText({ model, prompt: 'Why?' })
  expect(inputs.slice(before)).toEqual([expect.stringMatching(/Try Lisbon.*item_reference/)])
})

describe('behind a gateway', () => {
  const bedrock = (id) => ({ provider: createAmazonBedrock(offline()).languageModel(id).provider, model: id })
  const at = (provider) => (model) => ({ provider, model })
  test.each([
    [at('gateway'), 'anthropic/claude-sonnet-4.5', 'anthropic/claude-opus-4.1', 'mistral/mistral-large'],
    [at('openrouter'), 'anthropic/claude-sonnet-4.5', 'anthropic/claude-haiku-4.5:beta', 'mistralai/codestral-2508'],
    [
      bedrock,
      'us.anthropic.claude-sonnet-4-5-20250929-v1:0',
      'anthropic.claude-opus-4-1-20250805-v1:0',
      'eu.mistral.pixtral-large-2502-v1:0',
    ],
    [at('vertex.maas'), 'claude-sonnet-4-5@20250929', 'claude-opus-4-1', 'mistral-medium-3'],
  ])('the rules follow the model: %#', async (configOf, claude, otherClaude, mistral) => {
    const log = await openStore()
    const session = await log.sessions.acquire('s')
    const answers = [[{ type: 'reasoning', text: 'SIGNED' }, callBlock('toolu_01A09q90qw90lq9')], [text('Done.')]]
    const model = () => ({ content: answers.shift() })
    await log
      .recorder(session)
      .run({ prompt: 'Go.', config: configOf(claude), model, tools: { tool: { execute: () => 'ok' } } })
    const sentTo = (id) =>
      JSON.stringify(providerMessages(session, configOf(id)).map(({ content }) => content)).match(/SIGNED|toolu/g)
    expect([sentTo(otherClaude), sentTo(mistral)]).toEqual([['SIGNED', 'toolu', 'toolu'], null])
  })
})

test.each([
  ['data:text/plain,hello%20there', 'hello there'],
  ['data:image/svg+xml;utf8,<svg></svg>', '<svg></svg>'],
  ['data:', 'could not be read'],
])('the file %s is decoded, and blocks no later prompt', async (url, expected) => {
  const model = scriptedModel(() => [says('ok')])
  const { page, load } = await server({ model })
  await page.sendMessage({ text: 'See.', files: [{ type: 'file', mediaType: 'text/plain', url }] })
  await page.sendMessage({ text: 'And now?' })
  const [file] = model.prompts[1][0].content
  expect([file.text ?? Buffer.from(file.data.data).toString(), (await load()).messages]).toEqual([
    expect.stringContaining(expected),
    page.shown,
  ])
})

test('a download that keeps failing, for whatever reason, blocks no later prompt', async () => {
  const model = { ...scriptedModel(() => [says('ok')]), supportedUrls: {} }
  const experimental_download = async (files) => files.map(() => JSON.parse('<html>'))
  const { page } = await server({ model, experimental_download })
  await page.sendMessage({
    text: 'See.',
    files: [{ type: 'file', mediaType: 'image/png', url: 'https://files.test/a' }],
  })
  expect(page.status).toBe('error')
  await page.sendMessage({ text: 'And now?' })
  expect(gist(page.shown).at(-1)[1]).toBe('ok')
})

describe('a stream that the SDK retries', () => {
  const error = { type: 'error', error: { message: 'overloaded', statusCode: 503, isRetryable: true } }
  function flaky(script) {
    const model = scriptedModel(script)
    const failing = (part, parts) =>
      parts.enqueue(
        part.type === 'finish' && model.prompts.length === 2 ? { ...part, finishReason: { unified: 'error' } } : part,
      )
    const doStream = async (options) => ({
      stream: (await model.doStream(options)).stream.pipeThrough(new TransformStream({ transform: failing })),
      response: { headers: { 'retry-after-ms': '1' } },
    })
    const tools = { look: { inputSchema: undefined, execute: () => 'seen' } }
    return { model: { ...model, doStream }, tools, streamRetries: 1, stopWhen: () => false }
  }
  const scriptWith = (failed) => [
    [says('Looking.'), calls('c', 'look')],
    [...failed, error],
    [says('Right.')],
    [says('ok')],
  ]

  test.each([[[says('Wrong words')]], [[]]])('leaves the page what the model is sent: %j', async (failed) => {
    const agent = flaky(scriptWith(failed))
    const { page, load } = await server(agent)
    await page.sendMessage({ text: 'Go.' })
    expect(page.lastMessage.parts.flatMap((part) => part.text ?? [])).toEqual(['Looking.', 'Right.'])
    expect((await load()).messages).toEqual(page.shown)
    await page.sendMessage({ text: 'Next.' })
    expect(JSON.stringify(agent.model.prompts.at(-1)).match(/Looking|Wrong|Right/g)).toEqual(['Looking', 'Right'])
  })

  test('is one turn of chat.streamText', async () => {
    const chat = crashSafe(await openStore(), 'c')
    const result = await chat.streamText({ ...flaky(scriptWith([says('Wrong words')])), prompt: 'Go.', onError() {} })
    expect(await result.text).toContain('Right.')
    const { messages, status } = await chat.load()
    expect([status, messages[1].parts.flatMap((part) => part.text ?? [])]).toEqual(['idle', ['Looking.', 'Right.']])
  })
})

const picture = { type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${PICTURE}` }

test.each([
  ['a picture alone', [{ files: [picture] }]],
  ['a picture, and then text', [{ files: [picture] }, { text: 'What is it?' }]],
  ['a picture and text', [{ text: 'What is it?', files: [picture] }]],
  ['a long prompt', [{ text: `What is it? ${'ü😀 '.repeat(5000)}` }]],
])('a chat that begins with %s gets a title from the model', async (_, prompts) => {
  const { log, page, call } = await server({ model: scriptedModel(() => [says('A dot.')]) })
  const asked = []
  log.titles.register(firstPromptTitles(({ messages }) => (asked.push(textOf(messages[0])), 'Named')))
  for (const prompt of prompts) await page.sendMessage(prompt)
  await vi.waitFor(async () => expect((await call('GET', '')).json.items[0].title).toBe('Named'))
  expect([asked.length, Buffer.byteLength(asked[0]) <= 4096]).toEqual([1, true])
})

test('asModel takes an id, which the default provider resolves', async () => {
  vi.stubGlobal('AI_SDK_DEFAULT_PROVIDER', { languageModel: (id) => scriptedModel([[says(id)]]) })
  const model = asModel('maker/name')
  vi.unstubAllGlobals()
  const log = await openStore()
  const recorder = log.recorder(await log.sessions.acquire('s'))
  expect((await recorder.run({ prompt: 'Hi.', config: { provider: 'p', model: 'm' }, model })).text).toBe('maker/name')
})
