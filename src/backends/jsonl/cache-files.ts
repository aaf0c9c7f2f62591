import { rmSync } from 'node:fs'
import type { DerivedCache } from '../../contract/derived-cache.ts'
import { readChecksummed, writeChecksummed } from './derived-files.ts'
import { derivedFolder } from './paths.ts'

export const removeDerived = (root: string, id: string): void =>
  rmSync(derivedFolder(root, id), { recursive: true, force: true, maxRetries: 3 })

/** One small file for each value. Reading or writing it takes less time than handing that to another thread would. */
export function cacheFiles(root: string): DerivedCache {
  const pathOf = (kind: string, id: string): string => `${derivedFolder(root, id)}/${kind}`
  const readNow = (kind: string, id: string): unknown => readChecksummed(pathOf(kind, id), 1).values[0]
  return {
    readNow,
    read: async (kind, ids) => ids.map((id) => readNow(kind, id)),
    write: async (kind, log, value) => writeChecksummed(root, pathOf(kind, log.header.id), value, log),
    clear: async (id) => removeDerived(root, id),
  }
}
