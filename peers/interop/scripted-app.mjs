// dsh's published agent loop with a scripted model, on either set of session services.
import { setTimeout as sleep } from 'node:timers/promises'
import { Context } from '@deepseek-ai/cordis'
import { createUserMessage, LlmAdapter } from '@deepseek-ai/dsh-llm'
import { plugins } from '../turnlog-plugin.mjs'

const OPTIONS = { provider: 'script', model: 'one' }

function* block(index, whole, deltas) {
  yield { type: 'block-start', index, blockType: whole.type }
  yield* deltas.map((delta) => ({ index, ...delta }))
  yield { type: 'block-end', index, block: whole }
}
const say = (text) =>
  block(
    0,
    { type: 'text', text },
    text.split(/(?= )/).map((piece) => ({ type: 'text-delta', text: piece })),
  )
const call = (index, name, input) => {
  const [id, json] = [`call-${name}-${index}`, JSON.stringify(input)]
  return block(index, { type: 'tool-call', id, name, arguments: json }, [
    { type: 'tool-call-delta', id, name, argumentsDelta: json },
  ])
}

/** A prompt such as "use slow quick" calls those tools; "stall" streams until it is cancelled. */
class Script extends LlmAdapter {
  async *stream({ messages, signal, purpose }) {
    const last = messages.at(-1)
    const [word, ...names] = last.source.kind === 'user' && !purpose ? last.content[0].text.split(' ') : []
    if (word === 'stall') {
      yield* [...say('half of an answer')].slice(0, -1)
      this.onStall()
      await sleep(60_000, undefined, { signal })
    }
    yield* say(purpose ? 'A Scripted Title' : 'here is the answer')
    if (word === 'use')
      for (const [index, name] of names.entries())
        yield* call(index + 1, name, name === 'session_search' ? { query: 'zebra' } : {})
    yield { type: 'usage', usage: { inputTokens: messages.length, outputTokens: 4 } }
    yield { type: 'finish', reason: { kind: word === 'use' ? 'tool-calls' : 'stop' } }
  }
}

export async function startApp(services, root, config) {
  const ctx = new Context()
  const fibers = []
  const mount = async (name, settings) => {
    const plugin = await import(`@deepseek-ai/dsh-${name}`)
    fibers.push(await ctx.plugin(plugin.default ?? plugin, settings))
  }
  for (const name of ['llm', 'system-prompt', 'tools', 'agent']) await mount(name)
  if (services === 'turnlog') fibers.push(await ctx.plugin(plugins.default, { store: root, ...config }))
  else {
    await mount('session')
    await mount('session-persistence-jsonl', { root })
    await mount('session-checkpoint-policy')
    await mount('session-title', { fallbackMaxWords: 5, fallbackMaxBytes: 40, maxTitleBytes: 80 })
  }
  await mount('agent-loop', { agents: [] })

  const script = new Script()
  ctx.llm.registerAdapter(['script'], script)
  const tools = {
    slow: () => sleep(30, 'slow done'),
    quick: async () => 'quick done',
    broken: () => Promise.reject(new Error('no')),
    deadly: () => process.kill(process.pid, 'SIGKILL'),
  }
  for (const [name, execute] of Object.entries(tools)) {
    const output = { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }
    ctx.tools.register({
      name,
      description: name,
      parameters: { type: 'object', properties: {} },
      output,
      execute,
      isConcurrencySafe: () => true,
    })
  }
  return {
    ctx,
    script,
    create: async (sessionId, more) =>
      (await ctx.agents.create({ sessionId, meta: { cwd: '/work' }, agentOptions: OPTIONS, ...more })).agent,
    resume: async (resumeSessionId) => (await ctx.agents.resume({ resumeSessionId, agentOptions: OPTIONS })).agent,
    ask(agent, text) {
      agent.followup(createUserMessage({ content: [{ type: 'text', text }], source: { kind: 'user' } }))
      return agent.whenIdle()
    },
    async close() {
      for (const fiber of fibers.toReversed()) await fiber.dispose()
    },
  }
}
