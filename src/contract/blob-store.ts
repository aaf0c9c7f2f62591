/**
 * Binary content, stored once by its hash and kept while any owner has a reference to it. A hash and an owner are each
 * 64 hexadecimal digits. Every change is durable once it resolves. Without a blob store, `log.blobs.put` is refused.
 */
export interface BlobStore {
  /** Stores the bytes, and gives the owner a reference to them. */
  put(owner: string, hash: string, bytes: Buffer): Promise<void>
  get(hash: string): Promise<Buffer | undefined>
  referencesOf(owner: string): Promise<string[]>
  /** The owners that begin with a prefix, which a tenant's share. With a hash, at most one that has a reference to it. */
  ownersWith(prefix: string, hash?: string): Promise<string[]>
  /** Gives the owner a reference to each of these blobs that is stored. */
  addReferences(owner: string, hashes: readonly string[]): Promise<void>
  /** Hands one owner's references to another, except those to `kept`. At no moment is a blob left without one. */
  moveReferences(from: string, to: string, kept: readonly string[]): Promise<void>
  /** Ends these owners' references, and deletes the bytes that have no other. */
  release(owners: readonly string[]): Promise<void>
}
