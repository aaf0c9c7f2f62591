// One chat that random actions are played on, through every way of running a turn. Each text that anyone says has a
// token of its own: `q1x` for a prompt, `a2x` for the model's text and `r3x` for a result. A reader is judged by its tokens.
import { Agent } from '@openai/agents-core'
import { jsonSchema, stepCountIs, tool } from 'ai'
import { open } from '../../src/index.ts'
import * as aiSdk from '../../src/integrations/ai-sdk/index.ts'
import * as openaiAgents from '../../src/integrations/openai-agents/index.ts'
import { CONFIG } from './events.js'
import { Page, plain } from './page.js'
import * as items from './scripted-agents.js'
import { calls, says, scriptedModel } from './scripted-model.js'

export const tokensIn = (value) => JSON.stringify(value).match(/\b[qar]\d+x\b/g) ?? []

const never = () => new Promise(() => {})
const withStatus = (status) => Object.assign(new Error('no luck'), { status, statusCode: status })
const TOOL_OF_MOVE = {
  tool: 'look',
  pay: 'pay',
  'kill in a safe tool': 'look',
  'kill in a tool': 'send',
  'stop in a tool': 'send',
}

export const MOVES = [
  ...Object.keys(TOOL_OF_MOVE),
  'plain',
  'outage',
  'refusal',
  'overflow',
  'fail in the text',
  'stop in the text',
  'kill in the text',
  'blocked answer',
  'blocked prompt',
]

export class Life {
  #count = 100
  /** What the next model call and its tool do. Every later step of the turn is a plain answer. */
  move = 'plain'
  compacts = false
  /** The id of each call whose tool ran, once for each run of a tool that is not safe to repeat. */
  runs = []
  /** Tokens that no user may ever be shown. */
  forbidden = new Set()
  /** The messages of the latest request, in the framework's own form. */
  request = []

  constructor(location, id) {
    Object.assign(this, { location, id })
  }

  async open() {
    this.store = await open(this.location, { onWarning() {}, lockWaitMs: 5000, writeBatchMaxDelayMs: 1 })
    return this
  }

  get log() {
    return this.store.tenant('ann')
  }

  get chat() {
    return aiSdk.crashSafe(this.log, this.id, this.#runOptions)
  }

  token(kind) {
    return `${kind}${++this.#count}x`
  }

  get #runOptions() {
    return this.compacts ? { compaction: { budget: 60, summarize: () => 'Gist.' } } : {}
  }

  /** A store that is closed in mid-turn leaves the log as a killed process does. */
  async #kill() {
    await new Promise((resolve) => setTimeout(resolve, 5))
    const dying = this.store
    this.wasKilled = true
    await dying.close().catch(() => {})
    await this.open()
    this.onKilled()
    return never()
  }

  #stop() {
    setTimeout(() => (this.stopping = this.chat.stop()), 5)
    return never()
  }

  /** The next step: its text, its call, and what happens after its text has been streamed. */
  #step(request) {
    if (/"(user|assistant): /.test(JSON.stringify(request))) return { text: 'Gist.' }
    this.request = plain(request)
    const { move } = this
    this.move = 'plain'
    if (move === 'overflow') throw withStatus(413)
    if (move === 'outage' || move === 'refusal') {
      // A refusal lasts, or the second try would mend it.
      if (move === 'refusal') this.move = move
      throw withStatus(move === 'outage' ? 503 : 400)
    }
    const text = this.token('a')
    if (move === 'blocked answer' && this.isGuarded) this.forbidden.add(text)
    this.toolMove = move
    const after = {
      'fail in the text': () => new Promise((_, reject) => setTimeout(reject, 5, withStatus(503))),
      'stop in the text': () => this.#stop(),
      'kill in the text': () => this.#kill(),
    }[move]
    const call = TOOL_OF_MOVE[move] && { id: `call${++this.#count}`, name: TOOL_OF_MOVE[move] }
    return { text: `So ${text} it is.`, call, after }
  }

  async #runTool(name, id) {
    const { toolMove } = this
    this.toolMove = undefined
    if (name !== 'look') this.runs.push(id)
    if (toolMove?.startsWith('kill in a')) return this.#kill()
    return toolMove === 'stop in a tool' ? this.#stop() : `Got ${this.token('r')} there.`
  }

  get sdkOptions() {
    const toolOf = (name, more) =>
      tool({ inputSchema: jsonSchema({}), execute: (_, { toolCallId }) => this.#runTool(name, toolCallId), ...more })
    const model = scriptedModel((prompt) => {
      const { text, call, after } = this.#step(prompt)
      return [says(text), ...(after ? [after] : []), ...(call ? [calls(call.id, call.name)] : [])]
    })
    const tools = {
      look: toolOf('look', { replay: 'safe' }),
      send: toolOf('send'),
      pay: toolOf('pay', { needsApproval: true }),
    }
    return { model, tools, stopWhen: stepCountIs(4), maxRetries: 0, onError() {} }
  }

  get agent() {
    const toolOf = (name, more) =>
      items.toolOf(name, (_, __, { toolCall }) => this.#runTool(name, toolCall.callId), more)
    let after
    const model = new items.ScriptedModel(
      (input) => {
        const step = this.#step(input)
        after = step.after
        return [items.says(step.text), ...(step.call ? [items.calls(step.call.id, step.call.name)] : [])]
      },
      () => after?.(),
    )
    const isBlocked = (output) => tokensIn(output).some((token) => this.forbidden.has(token))
    const blocksPrompt = this.move === 'blocked prompt'
    const guardrail = (test) => ({
      name: 'g',
      execute: async (given) => ({ tripwireTriggered: test(given), outputInfo: {} }),
    })
    return new Agent({
      name: 'clerk',
      model,
      tools: [openaiAgents.safeToRepeat(toolOf('look')), toolOf('send'), toolOf('pay', { needsApproval: true })],
      outputGuardrails: this.isGuarded ? [guardrail(({ agentOutput }) => isBlocked(agentOutput))] : [],
      inputGuardrails: blocksPrompt ? [guardrail(() => true)] : [],
    })
  }

  get recorderOptions() {
    const toolOf = (name) => ({ safeToRepeat: name === 'look', execute: (_, { call }) => this.#runTool(name, call.id) })
    const step = (messages) => this.#step(messages)
    return {
      ...this.#runOptions,
      config: CONFIG,
      tools: { look: toolOf('look'), send: toolOf('send'), pay: toolOf('pay') },
      async *model({ messages }) {
        const { text, call, after } = step(messages)
        yield text
        await after?.()
        if (call) yield { type: 'block-end', index: 1, block: { type: 'tool-call', ...call, arguments: '{}' } }
      },
    }
  }

  get agentsChat() {
    return openaiAgents.crashSafe(this.log, this.id, this.#runOptions)
  }

  async withRecorder(use) {
    const { log } = this
    const session = await log.sessions.acquire(this.id, { history: false })
    return use(log.recorder(session)).finally(() => log.sessions.release(session))
  }

  fetchWith(framework) {
    const options = { log: this.store, tenant: () => 'ann', watch: false, ...this.#runOptions }
    const handle =
      framework === 'agents'
        ? openaiAgents.chatRoutes({ ...options, agent: () => this.agent })
        : aiSdk.chatRoutes({ ...options, agent: () => this.sdkOptions })
    return (url, init) => handle(new Request(url, { ...init, headers: { 'content-type': 'application/json' } }))
  }

  async call(path, body) {
    const init = body && { method: 'POST', body: JSON.stringify(body) }
    const response = await this.fetchWith('sdk')(`http://chat.test/api/chat${path}`, init)
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`)
    return response.status === 204 ? undefined : response.json()
  }

  /** A stock `useChat` that has just loaded the chat. */
  async page(framework) {
    return new Page(this.id, { fetch: this.fetchWith(framework) }, plain((await this.chat.load()).messages))
  }

  /** Waits until the work has ended, or until its process has been killed. Its failure is part of the life. */
  async run(work) {
    this.wasKilled = false
    const killed = new Promise((resolve) => (this.onKilled = resolve))
    const ended = work().catch(() => {})
    await Promise.race([killed, ended.then(() => this.wasKilled && killed)])
    await this.stopping
    this.move = 'plain'
  }
}
