import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { fileURLToPath } from 'node:url'
import { onTestFinished } from 'vitest'

export const pathOf = (relative) => fileURLToPath(new URL(`../../${relative}`, import.meta.url))

export const runNode = (args, options) =>
  spawnSync(process.execPath, args, { encoding: 'utf8', timeout: 60_000, maxBuffer: 1 << 28, ...options })

export const turnlog = (...args) => runNode([pathOf('dist/cli.js'), ...args])

/** Starts one of test/programs, which use the built package. */
export function start(program, ...args) {
  const child = spawn(process.execPath, [pathOf(`test/programs/${program}.js`), ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
  })
  const closed = once(child, 'close')
  let output = ''
  child.stdout.setEncoding('utf8').on('data', (data) => (output += data))
  onTestFinished(() => void child.kill('SIGKILL'))
  const endedEarly = () => Promise.reject(new Error(`${program} ended before it was ready`))
  return {
    child,
    /** Resolves when the program first prints. */
    ready: () => (output ? Promise.resolve() : Promise.race([once(child.stdout, 'data'), closed.then(endedEarly)])),
    output: () => output,
    /** Resolves to the lines that it printed. */
    ended: () => closed.then(() => output.split('\n').slice(0, -1)),
    kill() {
      child.kill('SIGKILL')
      return this.ended()
    },
  }
}
