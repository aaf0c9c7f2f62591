// Random lives of one conversation, through the providers' real packages. After any of them a plain prompt is answered, no
// request has broken a rule of its API, and each one was what the stored log gave at that moment.
import { createAnthropic } from '@ai-sdk/anthropic'
import { createGoogle } from '@ai-sdk/google'
import { createMistral } from '@ai-sdk/mistral'
import { createOpenAI } from '@ai-sdk/openai'
import { Agent } from '@openai/agents-core'
import { OpenAIChatCompletionsModel, OpenAIResponsesModel } from '@openai/agents-openai'
import { generateText, jsonSchema, simulateStreamingMiddleware, stepCountIs, wrapLanguageModel } from 'ai'
import { convertToLanguageModelPrompt } from 'ai/internal'
import fc from 'fast-check'
import OpenAI from 'openai'
import { expect, test } from 'vitest'
import { open, requestFrom } from '../../src/index.ts'
import { Files } from '../../src/formats/ai-sdk-files.ts'
import { toModelMessages } from '../../src/integrations/ai-sdk/from-blocks.ts'
import * as aiSdk from '../../src/integrations/ai-sdk/index.ts'
import { itemsOfEach } from '../../src/integrations/openai-agents/from-blocks.ts'
import * as openaiAgents from '../../src/integrations/openai-agents/index.ts'
import { times } from '../support/effort.js'
import { text } from '../support/events.js'
import { startApis } from '../support/providers/server.js'
import { toolOf } from '../support/scripted-agents.js'
import { openStore, scratch } from '../support/stores.js'

globalThis.AI_SDK_LOG_WARNINGS = false

const MODELS = [
  ({ at }) => createAnthropic(at('anthropic'))('claude-sonnet-4-5'),
  ({ at }) => createOpenAI(at('openai'))('gpt-5'),
  ({ at }) => createOpenAI(at('openai')).chat('gpt-4o'),
  ({ at }) => createGoogle(at('google'))('gemini-3-pro-preview'),
  ({ at }) => createMistral(at('mistral'))('mistral-large-latest'),
]
const PROMPTS = {
  plain: 'Hello.',
  file: 'Look.',
  'refused file': 'Look.',
  parallel: 'call:look call:fail',
  search: 'search',
  'search, then crash': 'search call:crash',
  'late search': 'search call:look',
  'huge result': 'call:read',
  'huge prompt': 'word '.repeat(20_000),
  approved: 'call:pay call:look',
  denied: 'call:pay',
  ignored: 'call:pay',
  'stop in a tool': 'call:stop call:look',
  'stop in the answer': 'Hello.',
  crash: 'call:look call:crash',
  'wrong key': 'Hello.',
  outage: 'Hello.',
  'no credit': 'Hello.',
  'wrong setting': 'Hello.',
  'passing 403': 'call:look',
  'passing 404': 'Hello.',
  'passing 413': 'Hello.',
  'long prompt': 'word '.repeat(5000),
  'many results': 'call:page '.repeat(8),
  'files go bad': 'Hello.',
  filtered: 'call:look',
}
const lives = fc.array(
  fc.record({
    move: fc.constantFrom(...Object.keys(PROMPTS)),
    provider: fc.nat(9),
    streams: fc.boolean(),
    compacts: fc.nat(3),
  }),
  { minLength: 2, maxLength: 9 },
)
const providers = fc.record({
  windowCharacters: fc.constantFrom(12_000, 35_000, 60_000),
  charactersPerToken: fc.constantFrom(2, 4, 7),
})
const plain = (value) => JSON.parse(JSON.stringify(value))
const inputSchema = jsonSchema({ type: 'object', properties: {} })

/** One conversation, and what can happen to it. */
async function newLife(apis) {
  const root = scratch()
  const reader = await openStore(root)
  const life = { log: await open(root, { onWarning() {} }), files: [], stop: new AbortController(), mismatches: [] }
  life.work = {
    look: () => 'seen',
    fail: () => Promise.reject(new Error('no luck')),
    read: () => 'line\n'.repeat(20_000),
    page: () => 'line '.repeat(2500),
    pay: () => 'paid',
    stop: () => life.stop.abort(),
    // A store that is closed in mid-turn leaves the log as a killed process does.
    async crash() {
      const dying = life.log
      life.log = await open(root, { onWarning() {} })
      await dying.close()
    },
  }
  life.compare = async (given, render) => {
    // A request for a summary is no step of the conversation.
    if (/^(user|assistant): /.test([given.at(-1).content].flat().map((part) => part?.text ?? part)[0])) return
    const request = requestFrom((await reader.persistence.readFrom('s', 0)).events)
    const rebuilt = await render(request, { get: (ref) => reader.blobs.get(ref) })
    if (JSON.stringify(plain(rebuilt)) !== JSON.stringify(plain(given)))
      life.mismatches.push([plain(rebuilt), plain(given)])
  }
  life.sdkModel = ({ provider, move }) => {
    const model = MODELS[provider % MODELS.length](apis)
    async function render({ messages, config }, files) {
      const prompt = { messages: await toModelMessages(messages, config.provider, new Files(files)) }
      return convertToLanguageModelPrompt({ prompt, supportedUrls: {} })
    }
    const stopper = () =>
      new TransformStream({
        transform(part, parts) {
          if (part.type !== 'text-end' || move !== 'stop in the answer') return parts.enqueue(part)
          apis.cancelled.add(apis.lastId)
          setTimeout(() => life.stop.abort(), 5)
          return new Promise(() => {})
        },
      })
    const watcher = {
      transformParams: ({ params }) => life.compare(params.prompt, render).then(() => params),
      wrapStream: async ({ doStream }) => ({ stream: (await doStream()).stream.pipeThrough(stopper()) }),
    }
    return wrapLanguageModel({ model, middleware: [watcher, simulateStreamingMiddleware()] })
  }
  return life
}

const toolsOf = (life, make) =>
  Object.fromEntries(Object.entries(life.work).map(([name, execute]) => [name, make(name, execute)]))

/** Each plays one move, and rejects if its call fails. */
const FRAMEWORKS = {
  async recorder(life, step, { prompt, file, compaction }) {
    const { log } = life
    const session = await log.sessions.acquire('s')
    const model = life.sdkModel(step)
    const attachmentId = file && (await log.blobs.put('s', file)).$blob
    const image = { type: 'image', attachment: { attachmentId, mediaType: 'image/png', bytes: 1, width: 1, height: 1 } }
    const run = log.recorder(session).run({
      prompt: file ? [image, text(prompt)] : prompt,
      config: { provider: model.provider, model: model.modelId },
      model: aiSdk.asModel(model),
      tools: toolsOf(life, (_, execute) => ({ execute })),
      signal: life.stop.signal,
      edit:
        step.move === 'filtered'
          ? (messages) =>
              messages.slice(messages.findLastIndex(({ role, source }) => role === 'user' && source.kind !== 'tool'))
          : undefined,
      compaction,
    })
    await run.finally(() => log.sessions.release(session))
  },

  async 'AI SDK'(life, step, { prompt, file, compaction }, apis) {
    const model = life.sdkModel(step)
    const tools = toolsOf(life, (name, execute) => ({ inputSchema, execute, needsApproval: name === 'pay' }))
    if (model.provider.startsWith('anthropic'))
      tools.web_search = createAnthropic(apis.at('anthropic')).tools.webSearch_20250305()
    const prepareStep = ({ messages }) => ({
      messages: messages.slice(messages.findLastIndex(({ role }) => role === 'user')),
    })
    async function call(message) {
      let failed
      const result = await aiSdk
        .crashSafe(life.log, 's', { compaction })
        [step.streams ? 'streamText' : 'generateText']({
          model,
          tools,
          messages: [message],
          stopWhen: stepCountIs(4),
          maxRetries: 0,
          abortSignal: life.stop.signal,
          prepareStep: step.move === 'filtered' ? prepareStep : undefined,
          onError: ({ error }) => (failed ??= error),
        })
      await result.consumeStream?.({ onError: (error) => (failed ??= error) })
      return failed ? Promise.reject(failed) : result.content
    }
    const content = await call({
      role: 'user',
      content: [...(file ? [{ type: 'file', mediaType: 'image/png', data: file }] : []), text(prompt)],
    })
    const { approvalId } = content.find(({ type }) => type === 'tool-approval-request') ?? {}
    if (approvalId && step.move !== 'ignored')
      await call({
        role: 'tool',
        content: [{ type: 'tool-approval-response', approvalId, approved: step.move === 'approved' }],
      })
  },

  async 'OpenAI Agents'(life, step, { prompt, file, compaction }, apis) {
    const Model = step.provider % 2 ? OpenAIChatCompletionsModel : OpenAIResponsesModel
    const model = new Model(new OpenAI({ ...apis.at('openai'), maxRetries: 0 }), 'gpt-5')
    const getResponse = model.getResponse.bind(model)
    const render = async ({ messages, config }, files) => (await itemsOfEach(messages, config.provider, files)).flat()
    model.getResponse = (request) => life.compare(request.input, render).then(() => getResponse(request))
    const tools = Object.values(
      toolsOf(life, (name, execute) => toolOf(name, execute, { needsApproval: name === 'pay' })),
    )
    const agent = new Agent({ name: 'a', model, tools })
    const chat = openaiAgents.crashSafe(life.log, 's', { compaction })
    const filter = ({ modelData }) => ({
      ...modelData,
      input: modelData.input.slice(modelData.input.findLastIndex(({ role }) => role === 'user')),
    })
    const options = { signal: life.stop.signal, callModelInputFilter: step.move === 'filtered' ? filter : undefined }
    const image = file && { type: 'input_image', image: `data:image/png;base64,${file.toString('base64')}` }
    await chat.run(
      agent,
      file ? [{ role: 'user', content: [image, { type: 'input_text', text: prompt }] }] : prompt,
      options,
    )
    const state = step.move !== 'ignored' && (await chat.paused(agent))
    if (!state) return
    for (const request of state.getInterruptions()) state[step.move === 'approved' ? 'approve' : 'reject'](request)
    await chat.run(agent, state, options)
  },
}

const MAY_FAIL = /refused file|huge prompt|stop|crash|wrong|outage|no credit|passing/

test.each(Object.keys(FRAMEWORKS))('no life leaves a conversation unusable: %s', { timeout: 120_000 }, async (name) => {
  const apis = await startApis()
  let fileCount = 0
  async function check(steps, provider) {
    Object.assign(apis, provider)
    const life = await newLife(apis)
    apis.broken.length = 0
    const isTooLong = ({ move }) => PROMPTS[move].length > provider.windowCharacters
    async function play(step) {
      const { move } = step
      const file = /^(refused )?file$/.test(move) && Buffer.from(`\x89PNG picture ${fileCount++}.`, 'latin1')
      if (file) life.files.push(file)
      for (const each of move === 'files go bad' ? life.files : move === 'refused file' ? [file] : [])
        apis.refusedFiles.add(each)
      apis.failWith = { 'wrong key': 401, outage: 503, 'no credit': 402, 'wrong setting': 400 }[move]
      apis.failOnceWith = move.startsWith('passing') ? Number(move.slice(-3)) : undefined
      life.stop = new AbortController()
      const compaction = step.compacts === 0 ? { budget: 150, summarize: () => 'So far, so good.' } : undefined
      await FRAMEWORKS[name](life, step, { prompt: PROMPTS[move], file, compaction }, apis).catch((error) => {
        if (!MAY_FAIL.test(move) && !isTooLong(step)) throw error
      })
      // Anthropic signs reasoning for the filtered request, which no later request repeats. A second try mends that.
      const isForeseen = ({ broken }) => !(life.wasFiltered && String(broken).startsWith('thinking is bound'))
      life.wasFiltered ||= move === 'filtered'
      expect(apis.broken.splice(0).filter(isForeseen)).toEqual([])
      for (const [rebuilt, given] of life.mismatches.splice(0)) expect(rebuilt).toEqual(given)
    }
    try {
      for (const step of steps) await play(step)
      await play({ ...steps[0], move: 'plain' })
      // Whatever failed meanwhile, a file that the provider takes is sent until a summary stands for it.
      const sent = apis.bodies.at(-1)
      const isAllGood = life.files.every((file) => !apis.refusedFiles.has(file)) && !life.wasFiltered
      const wasTooLong = steps.some(isTooLong)
      if (isAllGood && !wasTooLong && !sent.includes('replaced by this summary'))
        expect(life.files.filter((file) => !sent.includes(file.toString('base64')))).toEqual([])
    } finally {
      await life.log.close()
    }
  }
  await fc.assert(fc.asyncProperty(lives, providers, check), {
    numRuns: Number(process.env.LIVES ?? times({ quick: 20, thorough: 60 })),
    endOnFailure: true,
  })
})

test.each(MODELS.map((make, index) => [index, make]))(
  'provider %i is sent the bytes that the SDK alone sends',
  async (_, make) => {
    const [alone, recorded, log] = [await startApis(), await startApis(), await openStore()]
    const tools = {
      look: { inputSchema, execute: () => ({ seen: 1 }) },
      fail: { inputSchema, execute: () => Promise.reject(new Error('no')) },
    }
    const picture = { type: 'file', mediaType: 'image/png', data: Buffer.from('\x89PNG picture', 'latin1') }
    let count = 0
    const common = { tools, instructions: 'Be brief.', stopWhen: stepCountIs(4) }
    const modelAt = (apis) => make({ at: (name) => ({ ...apis.at(name), generateId: () => `id${count++}` }) })
    const messages = []
    for (const content of [[picture, text('call:look call:fail')], 'And now?']) {
      const before = count
      messages.push({ role: 'user', content })
      const prompt = messages.slice(-1)
      messages.push(...(await generateText({ ...common, model: modelAt(alone), messages })).responseMessages)
      count = before
      await aiSdk.crashSafe(log, 's').generateText({ ...common, model: modelAt(recorded), messages: prompt })
    }
    expect([recorded.bodies, recorded.broken]).toEqual([alone.bodies, []])
  },
)
