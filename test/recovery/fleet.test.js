// Four servers answer many chats while they are killed, paused and drained, and the database is restarted.
import { readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, onTestFinished, test } from 'vitest'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import { lastTwoMessages, Page, plain } from '../support/page.js'
import { startPostgres } from '../support/postgres.js'
import { start } from '../support/processes.js'
import { openStore, scratch } from '../support/stores.js'

const CHATS = Number(process.env.FLEET_CHATS ?? times({ quick: 60, thorough: 200 }))
const AT_ONCE = 40
const LEASE_MS = Number(process.env.FLEET_LEASE_MS ?? 1000)

async function startWorker(store, runs) {
  const worker = start('fleet-worker', store, runs, LEASE_MS)
  await worker.ready()
  return { ...worker, origin: `http://127.0.0.1:${worker.output().trim()}` }
}

/** Sends a prompt as a page does: it resumes after any error, and sends the prompt again if that never arrived. */
async function chat(id, workers) {
  let requests = Number(id.split('-')[1])
  const page = new Page(id, {
    fetch: (url, init) =>
      fetch(String(url).replace('http://chat.test', workers[requests++ % workers.length].origin), init),
    prepareSendMessagesRequest: lastTwoMessages,
    prepareReconnectToStreamRequest: ({ api }) => ({ api: `${api}/${id}/stream?after=${page.messages[0].id}` }),
  })
  const answerIds = new Set()
  await page.sendMessage({ text: id })
  while (page.status === 'error') {
    expect(page.error.message).not.toMatch(/cut off|An error occurred/)
    answerIds.add(page.messages[1]?.id)
    await sleep(100)
    await (page.error.statusCode === 404 ? page.sendMessage() : page.resumeStream())
  }
  expect([undefined, page.lastMessage.id]).toEqual(expect.arrayContaining([...answerIds]))
  return page.shown
}

onBackends(
  (newStore, backend) =>
    test(
      'every prompt ends with exactly one answer, and no unmarked tool runs twice',
      { timeout: 300_000 },
      async () => {
        const server = backend === 'postgres' ? await startPostgres() : undefined
        if (server) onTestFinished(() => server.stop())
        const [store, runs] = [server?.urls.postgres ?? newStore(), `${scratch()}/runs`]
        const workers = await Promise.all([0, 1, 2, 3].map(() => startWorker(store, runs)))
        const replace = (signal) => async (place) => {
          workers[place].child.kill(signal)
          await workers[place].ended()
          workers[place] = await startWorker(store, runs)
        }
        async function pause(place) {
          workers[place].child.kill('SIGSTOP')
          await sleep(LEASE_MS * 1.6)
          workers[place].child.kill('SIGCONT')
        }
        const faults = [
          replace('SIGKILL'),
          replace('SIGTERM'),
          pause,
          replace('SIGKILL'),
          ...(server ? [() => server.restart()] : []),
        ]

        const [pages, state] = [new Map(), { begun: 0, faults: 0 }]
        const isOver = () => state.begun >= CHATS && state.faults >= faults.length
        const user = async () => {
          for (let id; !isOver();) pages.set((id = `chat-${state.begun++}`), await chat(id, workers))
        }
        const breakThings = async () => {
          for (; !isOver(); state.faults++)
            await sleep(500).then(() => faults[state.faults % faults.length](state.faults % 3))
        }
        await Promise.all([breakThings(), ...Array.from({ length: AT_ONCE }, user)])

        const log = await openStore(store)
        let recoveries = 0
        for (const [id, shown] of pages) {
          const { messages, status } = await crashSafe(log, id).load()
          expect([status, plain(messages)]).toEqual(['idle', shown])
          const texts = shown.flatMap(({ parts }) => parts.flatMap(({ text }) => text ?? []))
          const calls = shown[1].parts
            .filter(({ toolCallId }) => toolCallId)
            .map(({ type, state: ending }) => (type === 'tool-read' ? ending : ending.slice(0, 6)))
          expect([texts, calls]).toEqual([
            [id, ...[0, 1, 2].map((step) => `Step ${step} of ${id}.`)],
            ['output', 'output-available', 'output', 'output-available'],
          ])
          recoveries += (await log.persistence.readFrom(id, 0)).events.filter(
            ({ type }) => type === 'turnlog/recovery',
          ).length
        }
        const charges = readFileSync(runs, 'utf8')
          .split('\n')
          .filter((line) => line.startsWith('charge'))
        expect([new Set(charges).size, charges.length <= 2 * pages.size, recoveries > 10]).toEqual([
          charges.length,
          true,
          true,
        ])
      },
    ),
  times({ quick: ['postgres'], thorough: ['postgres', 'sqlite', 'files'] }),
)
