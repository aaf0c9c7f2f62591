// The `server` group of the benchmark: warm processes that take turns, so that each ratio is of the same minute.
import { execFileSync, fork } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { sql } from '../../test/support/postgres.js'
import { JOBS as VIEWER } from '../bench/viewer-jobs.mjs'
import { cloneChats } from './clone.mjs'
import { median, printHeading, printRow } from './tables.mjs'
import { slowLink } from './slow-link.mjs'

const HERE = fileURLToPath(new URL('.', import.meta.url))
const ROUNDS = 10
const WARM_UP_ROUNDS = 6
const READS = [
  { label: "One user's sidebar", job: 'sidebar', expected: 10 },
  { label: 'Open a chat of 4 messages', job: 'open', expected: 4 },
  { label: 'The newest 50 messages of 1,000', job: 'newest', expected: 50 },
]
const SEARCH = { label: "Search one user's chats", job: 'search', expected: true }
const TURN = { label: 'An AI SDK turn with one tool', job: 'turn', expected: true, calls: 30 }

export async function contender(settings, profile) {
  const child = fork(join(HERE, 'child.mjs'), [JSON.stringify(settings)], {
    execArgv: [
      '--no-warnings',
      ...(profile && settings.contender === 'turnlog' ? ['--cpu-prof', '--cpu-prof-interval=100'] : []),
    ],
    env: { ...process.env, MASTRA_TELEMETRY_DISABLED: '1' },
  })
  const exited = once(child, 'exit')
  const died = exited.then(([code]) => (code === 0 ? [] : Promise.reject(new Error(`${settings.contender} failed`))))
  const answer = async () => (await Promise.race([once(child, 'message'), died]))[0]
  await answer()
  const ask = (request) => (child.send(request), answer())
  return { ask, close: () => ask({ job: 'close' }).then(() => exited) }
}

/** Gives each contender's median. Every call is for another user and chat. */
function timer(chats) {
  let next = 0
  return async (contenders, { job, expected, calls = 100 }) => {
    const times = contenders.map(() => [])
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      const indexes = Array.from({ length: calls }, () => (next++ * 7919) % chats)
      for (const [at, each] of contenders.entries()) {
        const measured = await each.ask({ job, indexes, expected })
        if (round >= 0) times[at].push(...measured)
      }
    }
    return times.map(median)
  }
}

export function installServerPeers() {
  if (!existsSync(join(HERE, 'node_modules')))
    execFileSync('npm', ['ci', '--no-audit', '--no-fund', '--loglevel=error'], { cwd: HERE })
}

export async function runServerGroup({ postgres, folder, seed, chats, only, profile, alone }) {
  const start = (name, location, count = chats) => contender({ contender: name, location, seed, chats: count }, profile)
  const startAll = (locations) =>
    Promise.all(
      Object.entries(locations)
        .slice(0, alone ? 1 : 3)
        .map((each) => start(...each)),
    )
  const everyOne = (contenders, job) => Promise.all(contenders.map((each) => (job ? each.ask({ job }) : each.close())))
  async function database(name) {
    await sql(postgres, `CREATE DATABASE ${name}`)
    return postgres.replace(/\w+$/, name)
  }

  async function compare(title, locations, megabytesOf, afterFill) {
    const filling = await startAll(locations)
    await everyOne(filling, 'fill')
    await everyOne(filling)
    await afterFill?.()
    const sizes = await Promise.all(
      Object.values(locations)
        .slice(0, alone ? 1 : 2)
        .map(megabytesOf),
    )
    const contenders = await startAll(locations)
    const time = timer(chats)
    const columns = Object.keys(locations).length
    printHeading(
      `server: ${title}, ${chats.toLocaleString('en')} chats`,
      ...['turnlog', 'Mastra', 'DBOS'].slice(0, columns),
    )
    for (const row of READS) printRow(row.label, await time(contenders.slice(0, 2), row), columns)
    printRow(SEARCH.label, await time(contenders.slice(0, 1), SEARCH), columns)
    printRow(TURN.label, await time(contenders, TURN), columns)
    printRow("MB stored, with turnlog's search index", sizes, columns)
    await everyOne(contenders)
    return time
  }

  async function onPostgres() {
    const locations = {
      turnlog: await database('turnlog'),
      mastra: await database('mastra'),
      dbos: await database('dbos'),
    }
    const SIZE = `SELECT sum(pg_total_relation_size(relid)) / 1e6 AS size FROM pg_stat_user_tables`
    const megabytesOf = async (location) => Number((await sql(location, SIZE)).rows[0].size)
    const vacuum = () => Promise.all(Object.values(locations).map((location) => sql(location, 'VACUUM ANALYZE')))
    const time = await compare('PostgreSQL', locations, megabytesOf, vacuum)

    const links = await Promise.all(Object.values(locations).map(slowLink))
    const distant = await startAll(
      Object.fromEntries(Object.keys(locations).map((name, at) => [name, links[at].location])),
    )
    const calls = 10
    for (const link of links) link.roundTrips = 0
    printRow('A turn, with the database 1 ms away', await time(distant, { ...TURN, calls }), 3)
    printRow(
      '… its round trips',
      links.map(({ roundTrips }) => roundTrips / calls / (ROUNDS + WARM_UP_ROUNDS)),
      3,
    )
    await everyOne(distant)
  }

  function onSqlite() {
    const filesOf = (location) =>
      readdirSync(folder).filter((name) => `sqlite:${join(folder, name)}`.startsWith(location))
    const megabytesOf = (location) =>
      filesOf(location).reduce((sum, name) => sum + statSync(join(folder, name)).size / 1e6, 0)
    return compare(
      'SQLite',
      { turnlog: `sqlite:${folder}/turnlog.db`, mastra: `sqlite:${folder}/mastra.db` },
      megabytesOf,
    )
  }

  async function asItGrows() {
    const locations = [await database('small'), await database('large')]
    const contenders = await Promise.all(locations.map((location) => start('turnlog', location, 2000)))
    await everyOne(contenders, 'fill')
    await cloneChats(locations[1], 99)
    for (const location of locations) await sql(location, 'VACUUM ANALYZE')
    await sql(postgres, 'CHECKPOINT')
    const time = timer(2000)
    printHeading('server: turnlog on PostgreSQL as it grows', '2,000 chats', '200,000')
    for (const row of [...READS, SEARCH, TURN]) printRow(row.label, await time(contenders, row), 2)
    const pages = []
    for (const job of ['narrowPage', 'widePage'])
      pages.push(...(await time(contenders.slice(1), { job, expected: 10 })))
    printRow('A page of a tenant with 10 chats, and of one with 10,000', pages, 2)
    await everyOne(contenders)
    for (const [label, query] of [
      ["The viewer's first screen", {}],
      ['… of one tenant', { tenant: 'user-7' }],
    ]) {
      const times = [[], []]
      for (let round = 0; round < 3; round++)
        for (const [at, root] of locations.entries())
          times[at].push((await VIEWER.browse(undefined, { root, query })).time)
      printRow(label, times.map(median), 2)
    }
  }

  const parts = { PostgreSQL: postgres && onPostgres, SQLite: onSqlite, grows: postgres && asItGrows }
  for (const [name, run] of Object.entries(parts)) if (name.includes(only)) await run?.()
}
