// Keeps the binary content of a session with it, wherever its log goes.
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { codeOf } from '../events/errors.ts'
import type { Timeline } from '../session/timeline.ts'
import { type Blobs, hashesIn } from '../store/blobs.ts'
import { hashOf } from '../store/hash.ts'
import type { SessionRef } from '../store/reader.ts'
import type { Store } from './guard.ts'

export type BlobSource = Pick<Blobs, 'get'>

export async function hashesOf({ log, state }: Timeline): Promise<Set<string>> {
  await log.fetch(0, state.seq)
  return hashesIn(log.records(0, state.seq))
}

/** Makes a session a holder of these blobs. Resolves to how many of them the source lacks. */
export async function carryBlobs(hashes: Iterable<string>, from: BlobSource, to: Blobs, id: string): Promise<number> {
  const held = new Set(await to.heldBy(id))
  let missing = 0
  for (const hash of hashes) {
    if (held.has(hash) && (await to.get({ $blob: hash }))) continue
    const bytes = await from.get({ $blob: hash })
    if (bytes) await to.put(id, bytes)
    else missing++
  }
  return missing
}

/** What `exportBlobs` wrote beside an exported log, or else what the store has. */
export const blobsBeside = (file: string, store: BlobSource): BlobSource => ({
  async get(ref) {
    const bytes = await readFile(join(`${file}.blobs`, ref.$blob)).catch((error: unknown) =>
      codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error),
    )
    return bytes && hashOf(bytes) === ref.$blob ? bytes : store.get(ref)
  },
})

/** Writes a session's binary content to `<file>.blobs/`, where importing `file` finds it. Resolves to the count. */
export async function exportBlobs({ sessions }: Store, ref: SessionRef, file: string): Promise<number> {
  let written = 0
  for (const hash of await hashesOf((await sessions.reader.read(ref)).timeline)) {
    const bytes = await sessions.blobs.get({ $blob: hash })
    if (!bytes) continue
    await mkdir(`${file}.blobs`, { recursive: true, mode: 0o700 })
    await writeFile(join(`${file}.blobs`, hash), bytes, { mode: 0o600 })
    written++
  }
  return written
}
