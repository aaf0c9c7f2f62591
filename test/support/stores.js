import { createHash } from 'node:crypto'
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { onTestFinished } from 'vitest'
import { open } from '../../src/index.ts'

export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), 'turnlog-test-'))
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }))
  return folder
}

/** An open store that is closed after the test. Its warnings are collected in `warnings`. */
export async function openStore(root = scratch(), options = {}) {
  const warnings = []
  const log = await open(root, { onWarning: (warning) => warnings.push(warning), lockWaitMs: 20, ...options })
  onTestFinished(() => log.close().catch(() => {}))
  return Object.assign(log, { root, warnings })
}

/** Opens a store for one call. */
export async function inStore(root, use, options = {}) {
  const log = await open(root, { onWarning() {}, lockWaitMs: 20, ...options })
  try {
    return await use(log)
  } finally {
    await log.close()
  }
}

export const storedEvents = (root, id) => inStore(root, async (log) => (await log.persistence.readFrom(id, 0)).events)

export const logPath = (root, id, compression = 'zstd', project = '_no-cwd') =>
  join(root, project, id, compression === 'zstd' ? 'session.jsonl.zstd' : 'session.jsonl')

export function putFile(path, bytes) {
  mkdirSync(dirname(path), { recursive: true })
  writeFileSync(path, bytes)
  return path
}

/** A digest of each file in a store but for locks and derived data. */
export function fingerprint(root) {
  const files = readdirSync(root, { recursive: true }).filter(
    (name) => !name.startsWith('.turnlog') && !/\.(lock|writer)$/.test(name) && statSync(join(root, name)).isFile(),
  )
  return Object.fromEntries(
    files.map((name) => [
      name,
      createHash('sha1')
        .update(readFileSync(join(root, name)))
        .digest('hex'),
    ]),
  )
}
