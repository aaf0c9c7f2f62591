import { stepCountIs } from 'ai'
import { crashSafe } from '../../dist/ai-sdk.js'
import { open } from '../../dist/index.js'
import { chatAt, forEachOf, LONG_CHAT, LOOK, modelSaying, turnOf } from './data.mjs'

export async function start({ location, seed, chats }) {
  // It keeps no surfaces of recent sessions, so that no answer comes from this process's memory.
  const log = await open(location, { telemetry: { mode: 'DISABLED' }, preparedSessionCacheSize: 1 })
  const chatOf = ({ user, id }) => crashSafe(log.tenant(user), id)
  const record = async (chat, index, turns) => {
    for (let turn = 0; turn < turns; turn++) {
      const { prompt, answer } = turnOf(seed, index, turn)
      await chatOf(chat).generateText({ model: modelSaying(answer), prompt })
    }
  }
  const { prompt, answer } = turnOf(seed, chats, 0)
  const model = modelSaying(answer, true)
  const pageOf = async (user) => (await log.tenant(user).query.pageSessions({ limit: 10 })).items.length
  return {
    async fill() {
      await forEachOf(chats, (index) => record(chatAt(index), index, 2))
      await record(LONG_CHAT, chats, LONG_CHAT.turns)
      await log.query.updateIndex()
    },
    sidebar: async (index) => (await log.tenant(chatAt(index).user).query.pageSessions({ limit: 20 })).items.length,
    narrowPage: (index) => pageOf(chatAt(index).user),
    widePage: () => pageOf('wide'),
    open: async (index) => (await chatOf(chatAt(index)).load({ limit: 50 })).messages.length,
    newest: async () => (await chatOf(LONG_CHAT).load({ limit: 50 })).messages.length,
    async search(index) {
      const query = turnOf(seed, index, 0).answer.split(' ')[index % 150]
      return (await log.tenant(chatAt(index).user).query.searchSessions({ query })).items.length > 0
    },
    turn: async (index) =>
      (await chatOf(chatAt(index)).generateText({ model, prompt, tools: { look: LOOK }, stopWhen: stepCountIs(2) }))
        .text === answer,
    close: () => log.close(),
  }
}
