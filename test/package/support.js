// Folders in which the tarball is installed as a user would. They need the registry.
import { exec } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { delimiter, dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, inject } from 'vitest'

export const tarball = inject('tarball')

/** An empty project that lasts as long as the test file. */
export function project() {
  const folder = mkdtempSync(join(tmpdir(), 'turnlog-package-'))
  afterAll(() => rmSync(folder, { recursive: true, force: true }))
  writeFileSync(
    join(folder, 'package.json'),
    JSON.stringify({ type: 'module', overrides: { '@ai-sdk/react': { ai: '7' } } }),
  )
  const PATH = [join(folder, 'node_modules/.bin'), dirname(process.execPath), process.env.PATH].join(delimiter)
  const env = {
    ...process.env,
    PATH,
    HOME: folder,
    BROWSER: 'true',
    TURNLOG_STORE: '',
    DATABASE_URL: undefined,
    NODE_PATH: undefined,
    OPENAI_API_KEY: undefined,
    OPENAI_AGENTS_DISABLE_TRACING: '1',
    NEXT_TELEMETRY_DISABLED: '1',
    DENO_NO_UPDATE_CHECK: '1',
    DO_NOT_TRACK: '1',
  }
  const run = async (command, options) => {
    const running = promisify(exec)(`set -o pipefail; ${command}`, { cwd: folder, env, shell: 'bash', ...options })
    const { stdout } = await running.catch((error) => Promise.reject(new Error(error.message + error.stdout)))
    return stdout
  }
  /** With the real home folder, which has npm's settings. */
  const installWithScripts = (command) => run(`${command} --no-audit --no-fund`, { env: { ...process.env, PATH } })
  const install = (command) => installWithScripts(`${command} --ignore-scripts`)
  return { folder, env, run, install, installWithScripts }
}
