import type { BlobStore } from '../contract/blob-store.ts'
import { isBlobHash } from '../events/content.ts'
import { quote, refuse } from '../events/errors.ts'
import type { Envelope } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { fieldsOf, walkJson } from '../events/json.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { LABELS_EVENT } from '../events/vocabulary.ts'
import { hashOf } from './hash.ts'
import { tenantKeyOf } from './wall/scope.ts'

/** Stands in an event for binary content. */
export type BlobRef = { readonly $blob: string }

const MAX_BLOB_BYTES = 100 * 1024 * 1024

/** The blobs that some records refer to: by any object that has a hash under `$blob`, or as an image's `attachmentId`. */
export function hashesIn(records: Iterable<StorageRecord | Envelope>): Set<string> {
  const hashes = new Set<string>()
  const visit = ({ attachmentId, $blob: hash = attachmentId }: Record<string, unknown>): void =>
    void (isBlobHash(hash) && hashes.add(hash))
  // A label's key is the user's text, which may be anything.
  for (const record of records)
    if (!isPackedRow(record) && String(record.type) !== LABELS_EVENT) walkJson(record.data, visit)
  return hashes
}

/** The name under which a session's references are stored. Those of one tenant all begin with its key. */
export const ownerOf = (sessionId: string, tenantKey = ''): string =>
  tenantKey + hashOf(sessionId).slice(tenantKey.length)

/** Binary content, stored once by its SHA-256 and kept while any session refers to it: the object behind `log.blobs`. */
export class Blobs {
  readonly #store: BlobStore | undefined
  readonly #tenant: string | undefined

  /** @internal With a tenant, it has only the blobs to which one of that tenant's sessions has a reference. */
  constructor(store: BlobStore | undefined, tenant?: string) {
    this.#store = store
    this.#tenant = tenant
  }

  /** Resolves once the bytes are durable, to the value to put in an event of that session. */
  async put(sessionId: string, bytes: Uint8Array): Promise<BlobRef> {
    if (!this.#store) refuse('this backend cannot store binary content')
    if (!(bytes instanceof Uint8Array)) refuse('binary content must be a Uint8Array')
    if (bytes.length > MAX_BLOB_BYTES) refuse(`a file of ${bytes.length} bytes is over the limit of 100 MiB`)
    const copy = Buffer.from(bytes)
    const hash = hashOf(copy)
    await this.#store.put(ownerOf(sessionId, tenantKeyOf(this.#tenant)), hash, copy)
    return { $blob: hash }
  }

  /** `undefined` if the store does not have these very bytes. */
  async get(ref: BlobRef): Promise<Buffer | undefined> {
    const { $blob: hash } = fieldsOf(ref)
    if (!isBlobHash(hash)) refuse(`${quote(hash ?? ref)} is not the hash of a blob, given as { $blob: hash }`)
    if (this.#tenant !== undefined && !(await this.#isHeld(tenantKeyOf(this.#tenant), hash))) return undefined
    const bytes = await this.#store?.get(hash)
    return bytes && hashOf(bytes) === hash ? bytes : undefined
  }

  /**
   * @internal Gives a session a reference to each of these blobs, so that they stay when other sessions are deleted. To
   * quote a hash does not make a blob a tenant's: it must have it already, or the operator must have put it for this id.
   */
  async retain({ id, tenant }: SessionHeader, hashes: ReadonlySet<string>): Promise<void> {
    const store = this.#store
    if (!store || hashes.size === 0) return
    const tenantKey = tenantKeyOf(tenant)
    const owner = ownerOf(id, tenantKey)
    const known = new Set(await store.referencesOf(owner))
    const wanted = [...hashes].filter((hash) => !known.has(hash))
    const given = new Set(tenantKey && wanted.length > 0 ? await store.referencesOf(ownerOf(id)) : [])
    const added: string[] = []
    for (const hash of wanted)
      if (!tenantKey || given.has(hash) || (await this.#isHeld(tenantKey, hash))) added.push(hash)
    if (added.length > 0) await store.addReferences(owner, added)
  }

  async #isHeld(tenantKey: string, hash: string): Promise<boolean> {
    return Boolean((await this.#store?.ownersWith(tenantKey, hash))?.length)
  }
}
