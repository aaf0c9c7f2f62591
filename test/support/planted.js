// Fills a store with sessions that have a secret in every place where turnlog keeps text.
import { copyFileSync } from 'node:fs'
import { Agent } from '@openai/agents-core'
import { jsonSchema, stepCountIs, tool } from 'ai'
import { firstPromptTitles } from '../../src/index.ts'
import { asTitleModel, crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import * as agents from '../../src/integrations/openai-agents/index.ts'
import { noise } from '../../src/testing/samples.ts'
import { addTurn, APPEND, assistantMessage, closeStep, openStep, stream, text, userMessage } from './events.js'
import * as items from './scripted-agents.js'
import { calls, says, scriptedModel } from './scripted-model.js'
import { logPath } from './stores.js'

export const TENANT = 'ann'
export const FAMILY = ['branch', 'chat', 'paused', 'subagent']

const asciiJson = (value) =>
  JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
const dataUrl = (content) => `data:text/plain;base64,${Buffer.from(content).toString('base64')}`

async function addPageTurn(log, secret) {
  const model = scriptedModel([
    [
      { type: 'reasoning', text: `I see ${secret}.`, providerMetadata: { scripted: { signature: 'SIGNED' } } },
      says(`Trying ${secret} now.`),
      { ...calls('c1', 'login'), input: asciiJson({ password: secret, nested: JSON.stringify({ secret }) }) },
    ],
    [says('It works.')],
  ])
  const parts = [
    { type: 'text', text: `${secret} is my password` },
    { type: 'file', mediaType: 'text/plain', url: dataUrl(`the file has ${secret} too`) },
  ]
  const body = { id: 'chat', messages: [{ id: 'u1', role: 'user', metadata: { [secret]: secret }, parts }] }
  const response = await crashSafe(log, 'chat').respond(body, ({ writer }) => ({
    model,
    instructions: `The master key is ${secret}.`,
    stopWhen: stepCountIs(5),
    messageMetadata: () => ({ seen: secret }),
    prepareStep: ({ messages }) => ({ messages: [...messages, { role: 'user', content: `Mind ${secret}.` }] }),
    tools: {
      login: tool({
        inputSchema: jsonSchema({}),
        execute: () => (
          writer.write({ type: 'data-note', data: secret }),
          { url: `https://${encodeURIComponent(secret)}@h`, secret }
        ),
      }),
    },
  }))
  await response.text()
}

async function addOwnTurns(log, secret, pieces) {
  const session = await log.sessions.acquire('chat')
  const at = openStep(session)
  stream(session, at, ['So ', ...pieces, '.'])
  session.append('assistant/message', { ...at, message: assistantMessage([text(`So ${secret}.`)], 'own') }, APPEND)
  closeStep(session, at)
  session.append('app/note', { about: [{ deep: secret }] }, { ignorable: true })
  await log.recorder(addTurn(session, 'later')).compact({
    summarize: async () => `The user gave ${secret}.`,
    budget: 1000,
    keep: 20,
  })
  log.titles.rename(session, `About ${secret}`)
  // This makes the log long enough to get a snapshot.
  await log.sessions.release(addTurn(session, `${noise(40_000)} ${secret}`))
}

async function addPausedRun(log, secret) {
  await log.sessions.release(addTurn(await log.sessions.acquire('paused', { meta: { parentSession: 'chat' } })))
  await agents.crashSafe(log, 'paused').run(payingAgent([[items.calls('p1', 'pay')]]), `Pay with ${secret}`)
}

export const payingAgent = (script) =>
  new Agent({
    name: 'main',
    model: new items.ScriptedModel(script),
    tools: [items.toolOf('pay', () => 'paid', { needsApproval: true })],
  })

/** `pieces` are the secret as a stream splits it. */
export async function plant(store, secret, pieces = [secret.slice(0, 3), secret.slice(3)]) {
  const log = store.tenant(TENANT)
  const stopTitles = store.titles.register(
    firstPromptTitles(asTitleModel(scriptedModel(() => [says(`Key ${secret}`)]))),
  )
  await addPageTurn(log, secret)
  await crashSafe(log, 'chat').rate('u1', { comment: `leaked ${secret}` })
  await log.labels.set('chat', { topic: secret })
  await stopTitles()
  await addOwnTurns(log, secret, pieces)
  await crashSafe(log, 'chat').branch('u1', 'branch')
  const subagent = await log.sessions.acquire('subagent', { meta: { parentSession: 'chat', origin: 'subagent' } })
  subagent.append('user/message', userMessage(`Use ${secret}`, 'task'), APPEND)
  await log.sessions.release(subagent)
  await addPausedRun(log, secret)
  await log.sessions.release(addTurn(await log.sessions.acquire('unrelated'), 'nothing here'))
  await store.query.updateIndex()
  await store.query.summarizeSessions()
  if (!store.location.includes(':'))
    for (const ending of ['original-1', 'torn-5-00000000'])
      copyFileSync(logPath(store.location, 'chat'), `${logPath(store.location, 'chat')}.${ending}`)
}
