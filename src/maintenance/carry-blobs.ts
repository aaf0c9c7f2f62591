// Keeps the binary content of a session with it, wherever its log goes.
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { codeOf } from '../events/errors.ts'
import type { SessionHeader } from '../events/header.ts'
import { type Blobs, ownerOf } from '../store/blobs.ts'
import { hashOf } from '../store/hash.ts'
import type { SessionRef } from '../store/reader.ts'
import type { StoreCore } from '../store/store-core.ts'
import { tenantKeyOf } from '../store/wall/scope.ts'
import { hashesOf } from './blob-references.ts'
import type { Store } from '../store/guard.ts'

export type BlobSource = Pick<Blobs, 'get'>

/** Gives a session these blobs. Resolves to how many of them neither the source nor the session has. */
export async function carryBlobs(
  hashes: Iterable<string>,
  from: BlobSource,
  to: StoreCore,
  header: SessionHeader,
): Promise<number> {
  const { id, tenant } = header
  const blobs = to.blobsOf(header)
  const present = new Set(await to.backend.blobs?.referencesOf(ownerOf(id, tenantKeyOf(tenant))))
  let missing = 0
  for (const hash of hashes) {
    if (present.has(hash) && (await blobs.get({ $blob: hash }))) continue
    const bytes = await from.get({ $blob: hash })
    if (bytes) await blobs.put(id, bytes)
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
export async function exportBlobs(store: Store, ref: SessionRef, file: string): Promise<number> {
  const { core } = store.sessions
  const { reader } = core
  const { blobs, hashes } = await reader.withLog(ref, async (log) => ({
    blobs: core.blobsOf(log.header),
    hashes: await hashesOf((await reader.read(log)).timeline),
  }))
  let written = 0
  for (const hash of hashes) {
    const bytes = await blobs.get({ $blob: hash })
    if (!bytes) continue
    await mkdir(`${file}.blobs`, { recursive: true, mode: 0o700 })
    await writeFile(join(`${file}.blobs`, hash), bytes, { mode: 0o600 })
    written++
  }
  return written
}
