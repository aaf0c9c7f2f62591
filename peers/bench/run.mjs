// npm run bench -- [--seed N] [--runs N] [--group NAME] [--only TEXT] [--chats N] [--alone] [--without pi|dsh] [--keep FOLDER] [--profile]
import { execFileSync } from 'node:child_process'
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs'
import { cpus, tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { hasPostgres, startPostgres } from '../../test/support/postgres.js'
import { installServerPeers, runServerGroup } from '../server/group.mjs'
import { runMovingGroup } from '../server/moving.mjs'
import { runRecoveryGroup } from '../server/recovery.mjs'
import { runStreamingGroup } from '../server/streaming.mjs'
import { GROUPS } from './cases.mjs'
import { fixture, stage, stageInDatabase } from './fixtures.mjs'
import { stopwatch } from './jobs.mjs'

const SERVER_GROUPS = {
  server: runServerGroup,
  streaming: runStreamingGroup,
  recovery: runRecoveryGroup,
  moving: runMovingGroup,
}

const { values: flags } = parseArgs({
  options: {
    seed: { type: 'string', default: '7' },
    runs: { type: 'string', default: '3' },
    group: { type: 'string', multiple: true, default: [...Object.keys(GROUPS), ...Object.keys(SERVER_GROUPS)] },
    only: { type: 'string', default: '' },
    chats: { type: 'string', default: '20000' },
    alone: { type: 'boolean' },
    without: { type: 'string', multiple: true, default: [] },
    keep: { type: 'string' },
    profile: { type: 'boolean' },
  },
})
const seed = Number(flags.seed)
const folder = flags.keep ?? mkdtempSync(join(tmpdir(), 'turnlog-bench-'))
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url))
const NAMES = { pi: 'pi-durable', dsh: 'dsh' }

let postgres
let databases = 0

/** Puts a fresh copy of the case's store in place, and returns its location. */
async function prepare(each, contender, run, source) {
  const isInDatabase = each.backend && (contender === 'turnlog' || contender === 'floor')
  // A command that runs more than once only reads, so its runs share one copy.
  const isShared = each.command || (isInDatabase && source)
  const scratch = join(folder, `run-${contender}`)
  if (!isShared || run === 0) {
    rmSync(scratch, { recursive: true, force: true })
    mkdirSync(scratch, { recursive: true })
    if (isInDatabase) databases++
    else if (source)
      await stage(
        source.root,
        join(scratch, 'store'),
        contender === 'pi' ? undefined : contender === 'dsh' ? 'none' : each.derived,
      )
  }
  if (!isInDatabase) return join(scratch, 'store')
  const location =
    each.backend === 'sqlite'
      ? `sqlite:${scratch}/store`
      : `${(postgres ??= await startPostgres()).urls.postgres}?schema=bench_${databases}`
  if (source) await stageInDatabase(source.root, location, run === 0)
  return location
}

async function runOnce(each, contender, run) {
  const source = each.fixture && (await fixture(folder, contender, { ...each, seed }))
  const root = await prepare(each, contender, run, source)
  const node = each.systemNode && contender === 'turnlog' ? (process.env.npm_node_execpath ?? 'node') : process.execPath
  const profiling = flags.profile && contender === 'turnlog' ? ['--cpu-prof', '--cpu-prof-interval=100'] : []
  if (each.command) {
    const args = each.bare ? each.command : [pathOf('../../dist/cli.js'), ...each.command]
    const elapsed = stopwatch()
    execFileSync(node, [...profiling, ...args], {
      stdio: ['ignore', 'ignore', 'pipe'],
      env: { ...process.env, TURNLOG_STORE: root },
    })
    return { time: elapsed() }
  }
  const settings = JSON.stringify({ ...each, ...source, seed, contender, root })
  const args = [
    '--expose-gc',
    '--max-old-space-size=8192',
    '--no-warnings',
    ...profiling,
    pathOf('child.mjs'),
    settings,
  ]
  return JSON.parse(execFileSync(node, args, { stdio: ['ignore', 'pipe', 'inherit'] }))
}

function median(results, key) {
  const figures = (results ?? []).flatMap((result) => result[key] ?? []).sort((a, b) => a - b)
  return figures[figures.length >> 1]
}

const format = (figure) => figure?.toLocaleString('en', { maximumSignificantDigits: figure < 10 ? 2 : 3 }) ?? ''

/** The middle half of the ratios of runs that were made one after the other, if there are enough of them. */
function spreadOf(theirs, ours, key) {
  const ratios = theirs.map((result, run) => result[key] / ours[run][key]).sort((a, b) => a - b)
  const quarter = ratios.length >> 2
  return quarter < 2 ? '' : `, ${format(ratios[quarter])} to ${format(ratios.at(-1 - quarter))}`
}

async function measure(each) {
  const peers = flags.alone ? [] : (each.peers ?? []).filter((peer) => !flags.without.includes(peer))
  const contenders = ['turnlog', ...peers, ...(each.floor === false ? [] : ['floor'])]
  const results = Object.fromEntries(contenders.map((contender) => [contender, []]))
  for (let run = 0; run < (each.runs ?? Number(flags.runs)); run++) {
    for (const contender of contenders) results[contender].push(await runOnce(each, contender, run))
  }
  const answers = ['turnlog', ...peers].flatMap((contender) =>
    results[contender].map(({ answer }) => [contender, answer]),
  )
  if (new Set(answers.map(([, answer]) => answer)).size > 1)
    throw new Error(`the answers differ: ${JSON.stringify(answers)}`)

  for (const [key, label] of Object.entries(each.rows)) {
    const ours = median(results.turnlog, key)
    const against = (peer) => {
      if (!results[peer]) return ''
      const theirs = median(results[peer], key)
      return `${format(theirs)} (${format(theirs / ours)}x${spreadOf(results[peer], results.turnlog, key)})`
    }
    const cells = each.peers ? [...Object.keys(NAMES).map(against), format(median(results.floor, key))] : []
    console.log(`| ${[label, format(ours), ...cells].join(' | ')} |`)
  }
}

console.log(
  `Seed ${seed}, medians of ${flags.runs}, Node ${process.versions.node}, ${cpus().length} cores of ${cpus()[0].model}.`,
)
console.log('Milliseconds unless stated. A ratio above 1 means that turnlog is ahead.')
try {
  for (const group of flags.group.filter((name) => !SERVER_GROUPS[name])) {
    const cases = GROUPS[group].filter(({ rows }) => Object.values(rows)[0].includes(flags.only))
    if (cases.length === 0) continue
    const columns = [group, 'turnlog', ...(cases[0].peers ? [...Object.values(NAMES), 'Floor'] : [])]
    console.log(`\n| ${columns.join(' | ')} |\n|---|${'--:|'.repeat(columns.length - 1)}`)
    for (const each of cases) {
      if (each.backend === 'postgres' && !hasPostgres)
        console.log(`| ${Object.values(each.rows)[0]} | skipped: no PostgreSQL |`)
      else await measure(each)
    }
  }
  for (const group of flags.group.filter((name) => SERVER_GROUPS[name] && (hasPostgres || name === 'server'))) {
    installServerPeers()
    if (hasPostgres) postgres ??= await startPostgres()
    mkdirSync(folder, { recursive: true })
    const files = mkdtempSync(join(folder, 'server-'))
    await SERVER_GROUPS[group]({
      ...flags,
      postgres: postgres?.urls.postgres,
      folder: files,
      seed,
      chats: Number(flags.chats),
    })
  }
} finally {
  await postgres?.stop()
  if (!flags.keep) rmSync(folder, { recursive: true, force: true })
}
