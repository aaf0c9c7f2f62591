// The `streaming` group of the benchmark: a chat server on PostgreSQL, as a client sees it over HTTP.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { Agent, request } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { sql } from '../../test/support/postgres.js'
import { PACED, turnOf } from './data.mjs'
import { median, printHeading, printRow, quantile } from './tables.mjs'

const BUDGET = 8000
const SAMPLES = 150
const ANSWER_MS = (1000 * PACED.tokens) / PACED.perSecond
/** A server keeps up while 19 answers in 20 take at most this much longer than the model does. */
const SLACK = 1.25
const agent = new Agent({ keepAlive: true })

async function serverOf(contender, { postgres, seed, profile }) {
  await sql(postgres, `CREATE DATABASE streaming_${contender}`)
  const location = postgres.replace(/\w+$/, `streaming_${contender}`)
  const child = fork(
    new URL('stream-server.mjs', import.meta.url),
    [JSON.stringify({ contender, location, seed, budget: BUDGET })],
    {
      execArgv: [
        '--no-warnings',
        ...(profile && contender === 'turnlog' ? ['--cpu-prof', '--cpu-prof-interval=100'] : []),
      ],
      env: { ...process.env, MASTRA_TELEMETRY_DISABLED: '1' },
    },
  )
  const [port] = await once(child, 'message')
  /** Resolves to the times of the first token and of the end. */
  async function ask(id, turn, prefix = '') {
    const message = {
      id: randomUUID(),
      role: 'user',
      parts: [{ type: 'text', text: prefix + turnOf(seed, 0, turn).prompt }],
    }
    const body = JSON.stringify({ id, turn, message, trigger: 'submit-message' })
    const began = performance.now()
    const options = {
      agent,
      port,
      host: '127.0.0.1',
      path: '/api/chat',
      method: 'POST',
      headers: { 'content-type': 'application/json' },
    }
    const [response] = await once(request(options).end(body), 'response')
    let [first, hasFinished] = [undefined, false]
    response.on('data', (data) => {
      if (first === undefined && data.includes('text-delta')) first = performance.now() - began
      hasFinished ||= data.includes('"finish"')
    })
    await once(response, 'end')
    if (first === undefined || !hasFinished) throw new Error(`${contender} did not answer`)
    return { first, whole: performance.now() - began }
  }
  return { ask, close: () => (child.disconnect(), once(child, 'exit')) }
}

/** The contenders take turns. `chatFor` gives the id and the turn of each sample. */
async function firstTokens(servers, chatFor) {
  const times = servers.map(() => [])
  for (let sample = 0; sample < SAMPLES; sample++)
    for (const [at, server] of servers.entries()) times[at].push((await server.ask(...chatFor(sample))).first)
  return times.map(median)
}

/** Each user asks twice in a row, and they begin evenly over the time of one answer. */
async function keepsUp(server, users) {
  const asking = Array.from({ length: users }, async (_, user) => {
    const id = randomUUID()
    await sleep((ANSWER_MS * user) / users)
    return [(await server.ask(id, 0, 'paced ')).whole, (await server.ask(id, 1, 'paced ')).whole]
  })
  return quantile((await Promise.all(asking)).flat(), 0.95) <= ANSWER_MS * SLACK
}

/** To within a tenth. */
async function mostAtOnce(server) {
  let [low, high] = [0, 100]
  while (await keepsUp(server, high)) [low, high] = [high, high * 2]
  while (high - low > high / 10) {
    const middle = Math.round((low + high) / 2)
    if (await keepsUp(server, middle)) low = middle
    else high = middle
  }
  return low
}

export async function runStreamingGroup(options) {
  const names = ['turnlog', 'plain', 'mastra'].slice(0, options.alone ? 2 : 3)
  const servers = []
  for (const name of names) servers.push(await serverOf(name, options))
  printHeading('streaming: PostgreSQL', 'turnlog', 'Plain streamText', 'Mastra')
  const fill = (id, turns) =>
    Promise.all(
      servers.map(async (server) => {
        for (let turn = 0; turn < turns; turn++) await server.ask(id, turn)
      }),
    )
  if ('First token'.includes(options.only)) {
    await fill('long', 499)
    for (let chat = 0; chat < SAMPLES; chat++) await fill(`short-${chat}`, 4)
    printRow('First token, at turn 5', await firstTokens(servers, (sample) => [`short-${sample}`, 4]), 3)
    printRow('First token, from turn 500 on', await firstTokens(servers, (sample) => ['long', 499 + sample]), 3)
  }
  if ('Answers at once'.includes(options.only)) {
    const most = []
    for (const server of servers) most.push(await mostAtOnce(server))
    printRow('Answers at once, from one process', most, 3, { moreIsBetter: true })
  }
  await Promise.all(servers.map((server) => server.close()))
  agent.destroy()
}
