// One run of the model test: rounds of concurrent calls, each followed by a quiet point at which everything is checked.
import { setTimeout as sleep } from 'node:timers/promises'
import { expect } from 'vitest'
import { scratch } from '../stores.js'
import { BACK_UP } from './backups.js'
import { Ledger } from './ledger.js'
import { refusalOf, unexpectedFailures, wasInterrupted } from './refusals.js'
import { Schedule } from './schedule.js'
import { tracesIn } from './traces.js'
import { Worker } from './worker.js'

const STORES = ['main', 'copy']
const WORKERS = 3
const LEASE_MS = 300
const MOST_TIDYINGS = 200
const FINISHERS = [
  { kind: 'vacuum', ids: [] },
  { kind: 'remove', ids: [] },
  { kind: 'prune', before: 0 },
]

export class Run {
  /** How often each thing has happened. */
  counts = {}
  /** The calls since the last quiet point that passed its checks. */
  calls = []
  #backend
  #locations
  #schedule
  #workers
  /** SQLite's locks end when their process closes any descriptor of the file, so the scan's process opens no store. */
  #inspector
  #ledger = new Ledger()
  #backups = scratch()
  #backup
  /** A session that the first worker has held since before a restore. */
  #heldId
  #clock = 0
  #lastDurations = {}
  #recentWords = []

  constructor(backend, newStore, seed) {
    this.#backend = backend
    this.#locations = { main: newStore(), copy: newStore() }
    this.#schedule = new Schedule(seed)
    const newWorker = () => new Worker({ locations: this.#locations, leaseMs: LEASE_MS })
    this.#workers = Array.from({ length: WORKERS }, newWorker)
    this.#inspector = newWorker()
  }

  async play(rounds) {
    const schedule = this.#schedule
    await this.#round([[schedule.turn()]])
    for (let round = 0; round < rounds; round++) {
      if (round % 6 === 1) await this.#backUp()
      if (round % 6 === 3) await this.#restore()
      const lists = schedule.round(WORKERS)
      if (this.#heldId) lists[0].unshift(schedule.turn(this.#heldId))
      this.#heldId = undefined
      await this.#round(lists)
      this.#count('rounds')
    }
  }

  async #backUp() {
    const restore = await BACK_UP[this.#backend](this.#locations.main, this.#backups)
    this.#backup = { restore, sessions: this.#ledger.sessions }
  }

  async #restore() {
    if (this.#backend === 'postgres') await this.#holdSession()
    else await Promise.all([...this.#workers, this.#inspector].map((worker) => worker.kill()))
    await this.#backup.restore()
    this.#ledger.restore(this.#backup.sessions, { keepsIndex: this.#backend === 'sqlite' })
    this.#count('restores')
  }

  /** The holder's lease may be in the backup or not, and the holder may have written since the backup or not. */
  async #holdSession() {
    const schedule = this.#schedule
    const { id } = schedule.turn()
    const writeAndHold = () => this.#round([[{ ...schedule.turn(id), keepsSession: true }]])
    const [backsUp, writesAgain] = [schedule.chance(0.5), schedule.chance(0.5)]
    await writeAndHold()
    if (backsUp) await this.#backUp()
    if (writesAgain) await writeAndHold()
    this.#heldId = id
  }

  async #round(lists) {
    await Promise.all([...this.#workers, this.#inspector].map((worker) => worker.start()))
    await Promise.all(
      lists.map(async (list, index) => {
        for (const operation of list) await this.#call(index, operation)
      }),
    )
    const sessions = {}
    for (const store of STORES)
      for (const [id, session] of Object.entries(await this.#settle(store))) sessions[`${store}/${id}`] = session
    this.#ledger.advance(this.calls, sessions)
    for (const store of STORES) this.#ledger.checkTraces(store, await tracesIn(this.#locations[store]))
    await this.#checkSearch()
    this.calls = []
  }

  async #call(index, { killAt, ageMs, ...operation }) {
    const { kind } = operation
    const worker = this.#workers[index]
    await worker.start()
    const sentAt = Date.now()
    if (ageMs !== undefined) operation.before = sentAt - ageMs
    const call = { worker: index, ...operation, sentAt, began: this.#clock++ }
    this.calls.push(call)
    const outcome = await worker.send(operation, killAt && killAt * (this.#lastDurations[kind] ?? 20))
    Object.assign(call, outcome, { ended: this.#clock++ })
    if (outcome.result && !killAt) this.#lastDurations[kind] = Date.now() - sentAt
    this.#count('operations')
    this.#count(`${kind} ${outcome.isKilled ? 'killed' : (refusalOf(outcome.error) ?? 'answered')}`)
    if (killAt) this.#count(outcome.isKilled ? 'kills inside' : 'kills between')
  }

  /** Resolves to the store's sessions. It runs maintenance only to finish what was cut off, because that could hide faults. */
  async #settle(store) {
    const interrupted = this.calls.filter(wasInterrupted)
    const first = this.#schedule.pick(FINISHERS)
    // A fork or a copy that was killed may have left half a file or transaction, which the next vacuum or deletion clears.
    const kinds = store === 'main' ? ['fork', 'forkStored'] : ['copy']
    if (this.#backend !== 'postgres' && interrupted.some(({ kind }) => kinds.includes(kind)))
      await this.#ask(this.#workers[0], { kind: 'vacuum', ids: [], store })
    for (let tidyings = 0; ; tidyings++) {
      const { result, error } = await this.#inspector.send({ kind: 'inspect', store })
      expect(error, `reading ${store}`).toBeUndefined()
      // A deletion may also leave the last step for an id to a later run, if a new session with that id is in use.
      const isReused = (id) => id in result.sessions && this.calls.some((call) => call.result?.removed?.includes(id))
      const needsTidying = ({ kind, sessionId }) =>
        kind === 'unfinished' && (interrupted.length > 0 || isReused(sessionId))
      if (tidyings < MOST_TIDYINGS && result.faults.some(needsTidying)) {
        // On PostgreSQL, this has no effect until the dead worker's lease has run out.
        if (tidyings > 0) await sleep(50)
        else this.#count('tidyings')
        await this.#ask(this.#workers[0], { ...first, store })
        continue
      }
      // A kill may tear the last write, which the next resume cuts off.
      const damage = result.faults.filter(({ kind }) => kind !== 'torn-tail')
      expect([...result.problems, ...damage], `what diagnose finds in ${store}`).toEqual([])
      return result.sessions
    }
  }

  /** It skips some quiet points, so that rounds also begin with an index that lags behind. */
  async #checkSearch() {
    const schedule = this.#schedule
    const added = this.calls.flatMap(({ word }) => word ?? [])
    this.#recentWords = [...this.#recentWords, ...added].slice(-20)
    const [worker, isSkipped] = [schedule.pick(this.#workers), schedule.chance(0.25)]
    if (isSkipped) return
    const stored = Object.values(this.#ledger.sessions).flatMap(({ words }) => words)
    const words = [...new Set([...this.#recentWords, ...stored])]
    for (const store of STORES) {
      const { hits } = await this.#ask(worker, { kind: 'search', store, words })
      const expected = Object.fromEntries(words.map((word) => [word, this.#ledger.holdersOf(store, word)]))
      expect(hits, `what search finds in ${store}`).toEqual(expected)
    }
  }

  async #ask(worker, operation) {
    const outcome = await worker.send(operation)
    expect(unexpectedFailures({ ...operation, ...outcome }), `${operation.kind} at a quiet point`).toEqual([])
    return outcome.result
  }

  #count(name) {
    this.counts[name] = (this.counts[name] ?? 0) + 1
  }
}
