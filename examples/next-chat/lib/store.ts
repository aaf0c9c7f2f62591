import { firstPromptTitles, open, type Turnlog } from 'turnlog'
import { asTitleModel } from 'turnlog/ai-sdk'
import { model } from './agent'

async function openStore(): Promise<Turnlog> {
  const store = await open(process.env.DATABASE_URL ?? 'sqlite:chats.db', {
    fallbackMaxWords: 12,
    fallbackMaxBytes: 80,
  })
  // Without a real model, a chat's title is the start of its first prompt.
  if (process.env.OPENAI_API_KEY) store.titles.register(firstPromptTitles(asTitleModel(model)))
  // On a deploy, this hands the running answers to another process. Next.js exits once their streams have ended.
  process.once('SIGTERM', () => void store.drain())
  return store
}

declare global {
  var chatStore: Promise<Turnlog> | undefined
}

// The development server runs this module again after each edit, and one open store is enough.
export const log = await (globalThis.chatStore ??= openStore())
