// A fork holds no references to the blobs that it inherited until a deletion would take them away.
import { SessionNotFoundError } from '../contract/errors.ts'
import type { SessionSnapshot } from '../contract/log.ts'
import type { SessionHeader } from '../events/header.ts'
import type { Timeline } from '../session/timeline.ts'
import { hashesIn } from '../store/blobs.ts'
import type { StoreCore } from '../store/store-core.ts'
import { isUnreadable } from '../store/problems.ts'

/** In the derived cache: the creation time of a fork that has its references, so that it is read only once. */
const RETAINED = 'blobs-retained'

export async function hashesOf({ log, state }: Timeline): Promise<Set<string>> {
  await log.fetch(0, state.seq)
  return hashesIn(log.records(0, state.seq))
}

/** The blobs that a stored session refers to, or `undefined` if its log cannot be read. */
export function reachableBlobs({ reader }: StoreCore, id: string): Promise<Set<string> | undefined> {
  return reader
    .withLog(id, async (log) => hashesOf((await reader.read(log, { saveSnapshot: false })).timeline))
    .catch((error: unknown) => (isUnreadable(error) ? undefined : Promise.reject(error)))
}

const peek = ({ reader }: StoreCore, id: string): Promise<SessionSnapshot | undefined> =>
  reader.peek(id).catch((error: unknown) => {
    if (error instanceof SessionNotFoundError || isUnreadable(error)) return undefined
    throw error
  })

/** A fork whose ancestors are all still there has inherited nothing from a removed session. */
async function mayDescendFrom(core: StoreCore, fork: SessionHeader, removed: ReadonlySet<string>): Promise<boolean> {
  const visited = new Set<string>()
  for (let id = fork.parentSession; id !== undefined && !visited.has(id);) {
    visited.add(id)
    const parent = removed.has(id) ? undefined : await peek(core, id)
    if (!parent) return true
    id = parent.header.parentSession
  }
  return false
}

/** Resolves to false if the fork was removed meanwhile, even if another session has its id by now. */
async function retainFor(
  core: StoreCore,
  fork: SessionHeader,
  endangered: ReadonlySet<string>,
  removed: ReadonlySet<string>,
): Promise<boolean> {
  const { reader, blobs, backend } = core
  try {
    const hashes = await reachableBlobs(core, fork.id)
    // One that cannot be read now may be repaired, and then need any of them.
    if (!hashes && (await mayDescendFrom(core, fork, removed))) await blobs.retain(fork, endangered)
    if (!hashes) return true
    await blobs.retain(fork, hashes)
    const log = await reader.open(fork.id)
    if (log.header.createdAt !== fork.createdAt) return false
    await backend.cache.write(RETAINED, log, fork.createdAt).catch(() => {})
    return true
  } catch (error) {
    if (error instanceof SessionNotFoundError) return false
    throw error
  }
}

/**
 * Gives every fork references to the blobs that it can reach. Call it after the logs of `removed` are gone, when no new
 * fork of them can be stored. Resolves to the forks that were removed meanwhile, whose new references are not needed.
 */
export async function retainInheritedBlobs(
  core: StoreCore,
  endangered: ReadonlySet<string>,
  removed: ReadonlySet<string>,
): Promise<SessionHeader[]> {
  const { catalog, cache } = core.backend
  const keyOf = ({ id, createdAt }: SessionHeader): string => `${createdAt} ${id}`
  const seen = new Set<string>()
  const vanished: SessionHeader[] = []
  // A listing is not atomic, and a fork that vanishes may have been forked itself, so one listing is not enough.
  for (let listingsLeft = 2; listingsLeft > 0; listingsLeft--) {
    const forks = (await catalog.children()).filter((header) => header.seedLength && !seen.has(keyOf(header)))
    const retained = await cache.read(
      RETAINED,
      forks.map(({ id }) => id),
    )
    for (const [index, fork] of forks.entries()) {
      seen.add(keyOf(fork))
      if (retained[index] === fork.createdAt || (await retainFor(core, fork, endangered, removed))) continue
      vanished.push(fork)
      listingsLeft = Math.max(listingsLeft, 2)
    }
  }
  return vanished
}
