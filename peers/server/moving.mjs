// The `moving` group of the benchmark: chats that go into PostgreSQL and out again, and a text that is erased from them.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createWriteStream } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import { fileURLToPath } from 'node:url'
import { eraseText, open } from '../../dist/index.js'
import { sql } from '../../test/support/postgres.js'
import { chatAt, turnOf } from './data.mjs'
import { contender } from './group.mjs'
import { format, median, printHeading, printRow } from './tables.mjs'

const COMMAND = fileURLToPath(new URL('../../dist/cli.js', import.meta.url))
const REPORT_MEMORY = `data:text/javascript,process.on('exit', () => console.error(process.resourceUsage().maxRSS))`

/** The same chats that Mastra is given. */
function* linesOf(seed, count) {
  for (let index = 0; index < count; index++) {
    const said = [0, 1].flatMap((turn) => Object.values(turnOf(seed, index, turn)))
    const messages = said.map((words, at) => ({
      id: `m${at}`,
      role: at % 2 ? 'assistant' : 'user',
      parts: [{ type: 'text', text: words }],
    }))
    const { id, user: tenant } = chatAt(index)
    yield `${JSON.stringify({ id, tenant, title: said[0].split(' ', 5).join(' '), updatedAt: Date.now(), messages })}\n`
  }
}

/** Gives the whole process's seconds, and the most megabytes that it held. */
async function runCommand(args, input = '') {
  const began = performance.now()
  const child = spawn(process.execPath, ['--import', REPORT_MEMORY, COMMAND, ...args], {
    stdio: ['pipe', 'ignore', 'pipe'],
  })
  child.stdin.end(input)
  const [errors, [code]] = await Promise.all([text(child.stderr), once(child, 'exit')])
  if (code !== 0) throw new Error(errors)
  return [(performance.now() - began) / 1000, Number(errors.trim().split('\n').at(-1)) / 1000]
}

export async function runMovingGroup({ postgres, folder, seed, chats, only, alone }) {
  let databases = 0
  async function database() {
    const name = `moving_${databases++}`
    await sql(postgres, `CREATE DATABASE ${name}`)
    return postgres.replace(/\w+$/, name)
  }
  async function imported(count) {
    const [file, store] = [join(folder, `${count}.jsonl`), await database()]
    await pipeline(linesOf(seed, count), createWriteStream(file))
    return { store, figures: await runCommand(['import', file, '--store', store]) }
  }
  async function savedByMastra() {
    const mastra = await contender({ contender: 'mastra', location: await database(), seed, chats })
    const [milliseconds] = await mastra.ask({ job: 'fill' })
    await mastra.close()
    return milliseconds / 1000
  }

  const [ours, theirs] = [[], []]
  for (let round = 0; round < 3; round++) {
    ours.push(await imported(chats))
    if (!alone) theirs.push(await savedByMastra())
  }
  const [seconds, megabytes] = [0, 1].map((at) => median(ours.map(({ figures }) => figures[at])))
  printHeading(`moving: PostgreSQL, ${chats.toLocaleString('en')} chats`, 'turnlog', 'Mastra')
  printRow('Seconds to import them', [seconds, median(theirs)], 2)
  if (only) return

  const { store } = ours[0]
  printHeading('moving: the commands', 'Seconds', 'MB at most')
  const print = (label, figures) => console.log(`| ${[label, ...figures.map(format)].join(' | ')} |`)
  print('Import', [seconds, megabytes])
  print('Export them all', await runCommand(['export', '--all', '--format', 'openai', '--store', store]))
  print(
    'Search them all for a text to erase',
    await runCommand(['erase', '--all', '--store', store], 'not in any chat'),
  )
  const log = await open(store, { telemetry: { mode: 'DISABLED' } })
  const times = []
  for (let index = 0; index < 50; index++) {
    const [{ user, id }, began] = [chatAt(index * 7), performance.now()]
    await eraseText(log.tenant(user), id, turnOf(seed, index * 7, 0).prompt.slice(0, 30))
    times.push((performance.now() - began) / 1000)
  }
  await log.close()
  print('`eraseText` in one chat, from a warm process', [median(times)])
  print('Import ten times as many', (await imported(chats * 10)).figures)
}
