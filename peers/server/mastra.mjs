import { randomUUID } from 'node:crypto'
import { Agent } from '@mastra/core/agent'
import { createTool } from '@mastra/core/tools'
import { LibSQLStore } from '@mastra/libsql'
import { Memory } from '@mastra/memory'
import { PostgresStore } from '@mastra/pg'
import { chatAt, forEachOf, LONG_CHAT, LOOK, modelSaying, turnOf } from './data.mjs'

export async function start({ location, seed, chats }) {
  const storage = location.startsWith('sqlite:')
    ? new LibSQLStore({ id: 'bench', url: location.replace('sqlite:', 'file:') })
    : new PostgresStore({ id: 'bench', connectionString: location })
  await storage.init()
  const store = await storage.getStore('memory')
  const memory = new Memory({ storage, options: { lastMessages: 100 } })
  const { prompt, answer } = turnOf(seed, chats, 0)
  const tools = { look: createTool({ id: 'look', ...LOOK }) }
  const agent = new Agent({
    id: 'a',
    name: 'a',
    instructions: 'Help.',
    model: modelSaying(answer, true),
    tools,
    memory,
  })

  async function save({ user: resourceId, id: threadId }, index, turns) {
    const said = Array.from({ length: turns }, (_, turn) => Object.values(turnOf(seed, index, turn))).flat()
    const [now, title] = [new Date(), said[0].split(' ', 5).join(' ')]
    await store.saveThread({
      thread: { id: threadId, resourceId, title, createdAt: now, updatedAt: now, metadata: {} },
    })
    const messages = said.map((text, at) => ({
      id: randomUUID(),
      threadId,
      resourceId,
      role: at % 2 ? 'assistant' : 'user',
      createdAt: new Date(now - said.length + at),
      content: { format: 2, parts: [{ type: 'text', text }] },
    }))
    await store.saveMessages({ messages })
  }
  const newestOf = async ({ id: threadId }) =>
    (await memory.recall({ threadId, perPage: 50, orderBy: { field: 'createdAt', direction: 'DESC' } })).messages.length
  return {
    async fill() {
      await forEachOf(chats, (index) => save(chatAt(index), index, 2))
      await save(LONG_CHAT, chats, LONG_CHAT.turns)
    },
    async sidebar(index) {
      const orderBy = { field: 'updatedAt', direction: 'DESC' }
      return (await memory.listThreads({ filter: { resourceId: chatAt(index).user }, perPage: 20, orderBy })).threads
        .length
    },
    open: (index) => newestOf(chatAt(index)),
    newest: () => newestOf(LONG_CHAT),
    async turn(index) {
      const { user: resource, id: thread } = chatAt(index)
      return (await agent.generate(prompt, { memory: { thread, resource } })).text === answer
    },
    close: () => storage.close?.(),
  }
}
