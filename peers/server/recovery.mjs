// The `recovery` group of the benchmark: how soon an interrupted turn goes on, and how many tools run twice.
import { fork } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { open } from '../../dist/index.js'
import { sql } from '../../test/support/postgres.js'
import { cloneChats } from './clone.mjs'
import { median, printHeading, printRow } from './tables.mjs'

const SAMPLES = 5
const KILLS = 100
/** A turn takes at least this long after its first request: three steps, each with a tool. */
const TURN_MS = 150
const IDLE_MS = 20_000
const PATIENCE_MS = 120_000

/** The processes of one contender on one store. It emits `token TURN` and `answered TURN`. */
class Fleet extends EventEmitter {
  answered = new Set()

  constructor(settings) {
    super()
    this.settings = settings
  }

  async start() {
    const child = fork(new URL('recovery-worker.mjs', import.meta.url), [JSON.stringify(this.settings)], {
      execArgv: ['--no-warnings'],
      env: { ...process.env, MASTRA_TELEMETRY_DISABLED: '1' },
    })
    const exited = once(child, 'exit')
    const ready = this.next(`ready ${child.pid}`)
    child.on('message', ({ event, turn = child.pid }) => {
      if (event === 'answered') this.answered.add(turn)
      this.emit(`${event} ${turn}`, child.pid)
    })
    await ready
    return {
      pid: child.pid,
      begin: (turn) => (child.send(turn), this.next(`token ${turn}`)),
      end: (signal) => (child.kill(signal), exited),
    }
  }

  next(event) {
    return once(this, event, { signal: AbortSignal.timeout(PATIENCE_MS) })
  }
}

/** From the signal to the first request of another process that is already running. */
async function untilNextToken(fleet, signal) {
  const [survivor, times] = [await fleet.start(), []]
  for (let sample = 0; sample < SAMPLES; sample++) {
    const [victim, turn] = [await fleet.start(), `${signal}-${sample}`]
    await victim.begin(turn)
    await sleep(sample * 23)
    const began = performance.now()
    void victim.end(signal)
    while ((await fleet.next(`token ${turn}`))[0] !== survivor.pid);
    times.push(performance.now() - began)
    await fleet.next(`answered ${turn}`)
  }
  await survivor.end('SIGTERM')
  return median(times)
}

/** From starting a process in place of the killed one, with its imports, to the model's last answer. */
async function untilFinished(fleet) {
  const times = []
  let worker = await fleet.start()
  for (let sample = 0; sample < SAMPLES; sample++) {
    const turn = `restart-${sample}`
    await worker.begin(turn)
    await sleep(35 + sample * 23)
    await worker.end('SIGKILL')
    const [began, answered] = [performance.now(), fleet.next(`answered ${turn}`)]
    worker = await fleet.start()
    await answered
    times.push(performance.now() - began)
    await sleep(500)
  }
  await worker.end('SIGKILL')
  return median(times)
}

/**
 * Each turn is killed once, at moments spread evenly over a turn, and the next process finishes it before it is given
 * another. Gives the runs of a tool that repeated an earlier one, and the turns never finished.
 */
async function repeatsOverKills(fleet) {
  const turns = Array.from({ length: KILLS }, (_, kill) => `kill-${kill}`)
  // Nothing is timed here, so there is no need to wait out the default lease a hundred times.
  fleet.settings.leaseMs = 500
  let worker = await fleet.start()
  for (const [kill, turn] of turns.entries()) {
    await worker.begin(turn)
    await sleep((TURN_MS * kill) / KILLS)
    await worker.end('SIGKILL')
    worker = await fleet.start()
    for (const deadline = Date.now() + 20_000; !fleet.answered.has(turn) && Date.now() < deadline;) await sleep(20)
    await sleep(100)
  }
  await worker.end('SIGKILL')
  const runs = readFileSync(fleet.settings.runs, 'utf8')
    .split('\n')
    .filter((line) => line.startsWith('kill-'))
  return [runs.length - new Set(runs).size, turns.filter((turn) => !fleet.answered.has(turn)).length]
}

/** Of every PostgreSQL process that serves this database, from Linux's own accounting. */
function serverSeconds(database) {
  const read = (pid, name) => {
    try {
      return readFileSync(`/proc/${pid}/${name}`, 'utf8')
    } catch {
      return ''
    }
  }
  const pids = readdirSync('/proc').filter((pid) => read(pid, 'cmdline').includes(` ${database} 127.0.0.1`))
  return pids.reduce((sum, pid) => sum + Number(read(pid, 'schedstat').split(' ')[0]) / 1e9, 0)
}

/** Percentages of a core, in the process and in the server. */
async function idleWatcher(location) {
  const log = await open(location, { telemetry: { mode: 'DISABLED' } })
  for (let chat = 0; chat < 2000; chat++) {
    const session = await log.tenant('user').sessions.acquire(`chat-${chat}`)
    await log.recorder(session).run({ prompt: 'Hello.', config: { provider: 'p', model: 'm' }, model: () => 'Hello.' })
    await log.sessions.release(session)
  }
  await cloneChats(location, 99)
  log.watchInterrupted(() => {})
  await sleep(12_000)
  const [own, server] = [process.cpuUsage(), serverSeconds('idle')]
  await sleep(IDLE_MS)
  const { user, system } = process.cpuUsage(own)
  const seconds = [(user + system) / 1e6, serverSeconds('idle') - server]
  await log.close()
  return seconds.map((each) => (each * 100_000) / IDLE_MS)
}

export async function runRecoveryGroup({ postgres, folder, only, alone }) {
  let stores = 0
  async function database(name = `recovery_${stores++}`) {
    await sql(postgres, `CREATE DATABASE ${name}`)
    return postgres.replace(/\w+$/, name)
  }
  const BACKENDS = {
    PostgreSQL: database,
    SQLite: () => `sqlite:${folder}/${stores++}.db`,
    Folder: () => join(folder, `store-${stores++}`),
  }
  const fleetOf = async (contender, backend = 'PostgreSQL') =>
    new Fleet({ contender, location: await BACKENDS[backend](), runs: join(folder, `runs-${stores}`) })
  const inTurn = async (names, measure) => {
    const figures = []
    for (const name of names) figures.push(await measure(name))
    return figures
  }
  const contenders = ['turnlog', 'dbos', 'mastra'].slice(0, alone ? 1 : 3)
  const printPlain = (label, figures) =>
    console.log(
      `| ${[label, ...figures.map((each) => Number(each.toPrecision(3)).toLocaleString('en'))].join(' | ')} |`,
    )

  if ('token'.includes(only)) {
    printHeading('recovery: from the fault to the next token', ...Object.keys(BACKENDS))
    for (const [label, signal] of [
      ['After a drain', 'SIGTERM'],
      ['After a kill', 'SIGKILL'],
    ])
      printPlain(
        label,
        await inTurn(Object.keys(BACKENDS), async (backend) =>
          untilNextToken(await fleetOf('turnlog', backend), signal),
        ),
      )
  }
  if ('restart'.includes(only)) {
    printHeading('recovery: on PostgreSQL', 'turnlog', 'DBOS', 'Mastra')
    printRow(
      'From a restart to the finished answer',
      await inTurn(contenders, async (name) => untilFinished(await fleetOf(name))),
      3,
    )
    printRow('… with turnlog on SQLite', [await untilFinished(await fleetOf('turnlog', 'SQLite'))], 3)
  }
  if ('kills'.includes(only)) {
    printHeading(`recovery: ${KILLS} kills`, 'turnlog', 'DBOS', 'Mastra')
    const counts = await inTurn(contenders, async (name) => repeatsOverKills(await fleetOf(name)))
    for (const [place, label] of ['Tool runs that were repeated', 'Turns left unfinished'].entries())
      printPlain(
        label,
        counts.map((each) => each[place]),
      )
  }
  if ('idle'.includes(only)) {
    printHeading('recovery: a watcher on 200,000 idle sessions', 'Its process', 'PostgreSQL')
    printPlain('Percent of a core', await idleWatcher(await database('idle')))
  }
}
