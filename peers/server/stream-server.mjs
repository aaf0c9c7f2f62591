// One contender's HTTP server for the `streaming` group. A prompt that begins with "paced" is answered at a model's pace.
import { serve } from '../../node_modules/@hono/node-server/dist/index.mjs'
import { streamText } from 'ai'
import { streamingModel, turnOf } from './data.mjs'

const { contender, location, seed, budget } = JSON.parse(process.argv[2])
const model = streamingModel(turnOf(seed, 0, 0).answer)

const HANDLERS = {
  /** It stores nothing. Its history is in memory, and as long on average as that of a chat that is compacted. */
  async plain() {
    const turns = Array.from({ length: 500 }, (_, turn) => turnOf(seed, 0, turn))
    const history = turns.flatMap(({ prompt, answer }) => [
      { role: 'user', content: prompt },
      { role: 'assistant', content: answer },
    ])
    const kept = Math.round((0.75 * budget * 4 * turns.length) / JSON.stringify(turns).length)
    return async (request) => {
      const { message, turn } = await request.json()
      const messages = [...history.slice(0, 2 * Math.min(turn, kept)), { role: 'user', content: message.parts[0].text }]
      return streamText({ model, messages }).toUIMessageStreamResponse()
    }
  },
  async turnlog() {
    const [{ open }, { chatRoutes }] = await Promise.all([
      import('../../dist/index.js'),
      import('../../dist/ai-sdk.js'),
    ])
    // It keeps no surfaces of recent sessions, as when many users share a process.
    const log = await open(location, { telemetry: { mode: 'DISABLED' }, preparedSessionCacheSize: 0 })
    const compaction = { budget, summarize: () => turnOf(seed, 1, 0).answer }
    return chatRoutes({ log, tenant: () => 'user', agent: { model }, compaction })
  },
  async mastra() {
    const [{ Agent }, { Memory }, { PostgresStore }] = await Promise.all(
      ['@mastra/core/agent', '@mastra/memory', '@mastra/pg'].map((name) => import(name)),
    )
    const storage = new PostgresStore({ id: 'bench', connectionString: location })
    await storage.init()
    const memory = new Memory({ storage, options: { lastMessages: 40 } })
    const agent = new Agent({ id: 'a', name: 'a', instructions: 'Help.', model, memory })
    const encoder = new TextEncoder()
    async function* framesOf(result) {
      for await (const delta of result.textStream)
        yield encoder.encode(`data: ${JSON.stringify({ type: 'text-delta', delta })}\n\n`)
      yield encoder.encode('data: {"type":"finish"}\n\n')
    }
    return async (request) => {
      const { id, message } = await request.json()
      const result = await agent.stream(message.parts[0].text, { memory: { thread: id, resource: 'user' } })
      return new Response(ReadableStream.from(framesOf(result)), { headers: { 'content-type': 'text/event-stream' } })
    }
  },
}

// A server that closed idle connections would, under load, reset one that the client had just begun to reuse.
const serverOptions = { keepAliveTimeout: 0 }
serve({ fetch: await HANDLERS[contender](), hostname: '127.0.0.1', port: 0, serverOptions }, ({ port }) =>
  process.send(port),
)
process.on('disconnect', () => process.exit())
