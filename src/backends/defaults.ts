// The default implementation of each capability that a backend lacks.
import type { Backend, CompleteBackend } from '../contract/backend.ts'
import type { Catalog } from '../contract/catalog.ts'
import type { DerivedCache } from '../contract/derived-cache.ts'
import { SessionNotFoundError } from '../contract/errors.ts'
import type { Intent, MaintenanceJournal } from '../contract/journal.ts'
import type { StoredLog } from '../contract/log.ts'
import type { SearchIndex } from '../contract/search-index.ts'

const NO_CACHE: DerivedCache = { read: async () => [], write: async () => {}, clear: async () => {} }

function catalogOver(backend: Backend): Catalog {
  const readIfPresent = (id: string): Promise<StoredLog | undefined> =>
    backend
      .read(id)
      .catch((error: unknown) => (error instanceof SessionNotFoundError ? undefined : Promise.reject(error)))
  return {
    storeExists: async () => true,
    has: async (id) => (await readIfPresent(id)) !== undefined,
    peek: (id) => backend.read(id).then(({ header, revision }) => ({ header, revision })),
    async owned(ids) {
      const owned = new Set<string>()
      for (const id of ids) if ((await readIfPresent(id).catch(() => undefined))?.hasOwner) owned.add(id)
      return owned
    },
    children: async () =>
      (await backend.list()).sessions.flatMap(({ header }) => (header.parentSession === undefined ? [] : [header])),
  }
}

function journalInMemory(): MaintenanceJournal {
  const intents = new Map<string, Intent>()
  return {
    add: async (intent) => void intents.set(intent.token, intent),
    pending: async () => [...intents.values()],
    finish: async (finished) => finished.forEach(({ token }) => intents.delete(token)),
  }
}

async function temporaryIndex(): Promise<SearchIndex> {
  const { FtsIndex } = await import('./sqlite/fts-index.ts')
  return new FtsIndex(undefined)
}

/** Fills in the defaults. The search index is opened once, shared by searching and deleting, and closed with the backend. */
export function withDefaults(backend: Backend): CompleteBackend {
  let index: Promise<SearchIndex> | undefined
  const openIndex = (): Promise<SearchIndex> =>
    (backend.openSearchIndex?.() ?? temporaryIndex()).catch((error: unknown) => {
      index = undefined
      throw error
    })
  return {
    identity: backend.identity,
    list: (signal, scope) => backend.list(signal, scope),
    read: (id, options) => backend.read(id, options),
    lock: (id, request) => backend.lock(id, request),
    catalog: backend.catalog ?? catalogOver(backend),
    cache: backend.cache ?? NO_CACHE,
    journal: backend.journal ?? journalInMemory(),
    blobs: backend.blobs,
    files: backend.files,
    summaries: backend.summaries,
    tails: backend.tails,
    mailbox: backend.mailbox,
    bulkWriter: backend.bulkWriter,
    unfinishedTurns: backend.unfinishedTurns,
    openSearchIndex: () => (index ??= openIndex()),
    scrub: async (removed) => backend.scrub?.(removed),
    checkHeader: (header) => backend.checkHeader?.(header),
    async close() {
      await (await index?.catch(() => undefined))?.close()
      await backend.close?.()
    },
  }
}
