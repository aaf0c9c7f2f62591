import { chmodSync, cpSync, existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { pathOf } from './processes.js'
import { scratch } from './stores.js'

/** Recorded and damaged logs that are not part of this repository. Tests on them are skipped where they are absent. */
export const REFERENCE = process.env.TURNLOG_REFERENCE_LOGS ?? pathOf('../shared')
export const hasReference = existsSync(join(REFERENCE, 'corpus'))

export function copyOfReference(store) {
  const root = scratch()
  cpSync(join(REFERENCE, store), root, { recursive: true })
  for (const name of ['', ...readdirSync(root, { recursive: true })]) chmodSync(join(root, name), 0o700)
  return root
}
