import { quote, refuse } from '../events/errors.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import type { BlobShelf } from './backend.ts'
import { hashOf } from './hash.ts'

/** Stands in an event for binary content. */
export type BlobRef = { readonly $blob: string }

const MAX_BLOB_BYTES = 100 * 1024 * 1024

export const isBlobHash = (hash: unknown): hash is string => typeof hash === 'string' && /^[0-9a-f]{64}$/.test(hash)
/** The hashes that some records refer to. Inside a string the quotes would be escaped, so text cannot pose as one. */
export function hashesIn(records: Iterable<StorageRecord>): Set<string> {
  const hashes = new Set<string>()
  for (const record of records) {
    if (isPackedRow(record)) continue
    for (const [, hash] of JSON.stringify(record.data).matchAll(/\{"\$blob":"([0-9a-f]{64})"\}/g)) hashes.add(hash!)
  }
  return hashes
}

/** Binary content, stored once by its SHA-256 and kept while any session holds it: the object behind `log.blobs`. */
export class Blobs {
  readonly #shelf: BlobShelf | undefined

  constructor(shelf: BlobShelf | undefined) {
    this.#shelf = shelf
  }

  /** Resolves once the bytes are durable, to the value to put in an event of that session. */
  async put(sessionId: string, bytes: Uint8Array): Promise<BlobRef> {
    if (!this.#shelf) refuse('this backend cannot store binary content')
    if (!(bytes instanceof Uint8Array)) refuse('binary content must be a Uint8Array')
    if (bytes.length > MAX_BLOB_BYTES) refuse(`a file of ${bytes.length} bytes is over the limit of 100 MiB`)
    const copy = Buffer.from(bytes)
    const hash = hashOf(copy)
    await this.#shelf.put(hashOf(sessionId), hash, copy)
    return { $blob: hash }
  }

  /** `undefined` if the store does not have these very bytes. */
  async get({ $blob: hash }: BlobRef): Promise<Buffer | undefined> {
    if (!isBlobHash(hash)) refuse(`${quote(hash)} is not the hash of a blob`)
    const bytes = await this.#shelf?.get(hash)
    return bytes && hashOf(bytes) === hash ? bytes : undefined
  }

  /** @internal */
  async heldBy(sessionId: string): Promise<string[]> {
    return (await this.#shelf?.heldBy(hashOf(sessionId))) ?? []
  }

  /** @internal */
  async release(sessionId: string): Promise<void> {
    await this.#shelf?.release(hashOf(sessionId))
  }
}
