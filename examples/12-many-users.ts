// Keep each user's chats apart, and serve a sidebar, a chat and a search from them.
import { MockLanguageModelV4 } from 'ai/test'
import { open, removeTenant } from 'turnlog'
import { crashSafe } from 'turnlog/ai-sdk'

const model = new MockLanguageModelV4({
  doGenerate: async () => ({
    content: [{ type: 'text', text: 'Take the night train.' }],
    finishReason: { unified: 'stop', raw: undefined },
    usage: {
      inputTokens: { total: 9, noCache: 9, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 5, text: 5, reasoning: 0 },
    },
    warnings: [],
  }),
})
const [userId, chatId] = ['user-1', 'trip']

await using log = await open()
const mine = log.tenant(userId)
await crashSafe(mine, chatId).generateText({ model, prompt: 'How do I get to Vienna?' })
const sidebar = await mine.query.pageSessions({ limit: 20, labels: { archived: null } })
const newest = await crashSafe(mine, chatId).load({ limit: 50 })
const found = await mine.query.searchSessions({ query: 'vienna' })
console.log(sidebar.items[0]?.title, newest.messages.length, found.items.length)

await mine.titles.rename(chatId, 'Trip to Vienna')
await mine.labels.set(chatId, { pinned: 'yes', archived: null })

if (newest.before !== undefined) {
  const older = await crashSafe(mine, chatId).load({ limit: 50, before: newest.before })
  console.log(older.messages.length)
}

console.log(await crashSafe(log.tenant('user-2'), chatId).load())
const { removed, problems } = await removeTenant(log, 'user-2')
console.log(removed, problems)
