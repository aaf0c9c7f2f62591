// The test's side of one worker process, which is started again after each kill.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { onTestFinished } from 'vitest'
import { sql } from '../postgres.js'
import { pathOf } from '../processes.js'

export class Worker {
  #settings
  #name = randomUUID()
  #running

  constructor(settings) {
    this.#settings = settings
    onTestFinished(() => this.kill())
  }

  /** Resolves once the process takes operations. */
  async start() {
    if (!this.#running) {
      const child = fork(pathOf('test/programs/model-worker.js'), [JSON.stringify(this.#settings)], {
        execArgv: [],
        env: { ...process.env, PGAPPNAME: this.#name },
      })
      this.#running = { child, closed: once(child, 'close') }
      this.#running.ready = this.#nextMessage()
    }
    await this.#running.ready
  }

  /** Resolves to `{ result }` or `{ error }`, or to `{ isKilled: true }` if the process was killed before it answered. */
  async send(operation, killAfterMs) {
    await this.start()
    const answer = this.#nextMessage()
    this.#running.child.send(operation)
    if (killAfterMs !== undefined) await Promise.race([sleep(killAfterMs), answer]).then(() => this.kill())
    return answer
  }

  /** Resolves once nothing that the process began can still take effect. */
  async kill() {
    const running = this.#running
    if (!running) return
    this.#running = undefined
    running.child.kill('SIGKILL')
    await running.closed
    // The server goes on with a statement whose client has died.
    const { main } = this.#settings.locations
    const connections = `SELECT FROM pg_stat_activity WHERE application_name = '${this.#name}'`
    if (main.startsWith('postgres:')) while ((await sql(main, connections)).rowCount > 0) await sleep(5)
  }

  #nextMessage() {
    const { child } = this.#running
    return new Promise((resolve, reject) => {
      const onClose = (code, signal) =>
        child.killed ? resolve({ isKilled: true }) : reject(new Error(`a worker ended by itself: ${signal ?? code}`))
      child.once('close', onClose).once('message', (message) => {
        child.off('close', onClose)
        resolve(message)
      })
    })
  }
}
