// The wall around what is stored. Every read of a view goes through it, so no feature has to check a tenant.
import type { CompleteBackend } from '../../contract/backend.ts'
import type { Catalog } from '../../contract/catalog.ts'
import { SessionNotFoundError } from '../../contract/errors.ts'
import type { SessionSnapshot } from '../../contract/log.ts'
import type { Scope } from '../../contract/scope.ts'
import type { SearchIndex } from '../../contract/search-index.ts'
import type { SummaryTable } from '../../contract/summaries.ts'
import { refuse } from '../../events/errors.ts'
import type { SessionHeader } from '../../events/header.ts'
import { isUnreadable } from '../problems.ts'
import { cacheIn } from './cache.ts'
import { isIn, tenantKeyOf } from './scope.ts'

/** Every member must be named, so a new capability does not compile until someone has decided how it is walled. */
type WalledBackend = { readonly [Key in keyof Required<CompleteBackend>]: CompleteBackend[Key] }

type WithHeader = { readonly header: SessionHeader }

/** A session whose header cannot be read belongs to no tenant that we know of. */
async function peekIn(catalog: Catalog, scope: Scope, id: string): Promise<SessionSnapshot> {
  const found = await catalog.peek(id).catch((error: unknown) => {
    if (!isUnreadable(error) && !(error instanceof SessionNotFoundError)) throw error
  })
  if (found && isIn(scope, found.header)) return found
  throw new SessionNotFoundError(id)
}

function summariesIn(table: SummaryTable, scope: Scope): SummaryTable {
  const own = <Found extends WithHeader>(found: Found | undefined): Found | undefined =>
    found && isIn(scope, found.header) ? found : undefined
  return {
    page: async (request) => (await table.page({ ...request, scope })).filter(own),
    read: async (ids) => (await table.read(ids)).map(own),
    readNow: (id) => own(table.readNow(id)),
    fill: (log, summary) => table.fill(log, summary),
  }
}

/** A candidate that comes without its header is checked against the view's own listing by the searcher. */
function indexIn(index: SearchIndex, scope: Scope): SearchIndex {
  const backlog: SearchIndex['backlog'] = async (_, currentState) =>
    (await index.backlog!(scope, currentState)).filter(({ header }) => isIn(scope, header))
  return {
    sessions: (which) => index.sessions(which ?? { ids: [], scope }),
    backlog: index.backlog && backlog,
    isReadOnly: async () => (await index.isReadOnly?.()) ?? false,
    update: (changes, isCurrent) => index.update(changes, isCurrent),
    remove: (ids) => index.remove(ids),
    erase: (ids) => index.erase(ids),
    search: async (search) =>
      (await index.search({ ...search, scope })).filter(({ header }) => !header || isIn(scope, header)),
    discardIfDamaged: (error) => index.discardIfDamaged(error),
    close: async () => {},
  }
}

/**
 * A backend that has only one scope's sessions. Locks are walled by the pool, and blobs by `Blobs`. `catalog.has` still
 * tells whether an id is taken, and `catalog.owned` is only ever given ids that were read through the wall.
 */
export function backendIn(backend: CompleteBackend, scope: Scope): WalledBackend {
  const { catalog, journal, files, summaries, tails, bulkWriter } = backend
  const peek = (id: string): Promise<SessionSnapshot> => peekIn(catalog, scope, id)
  async function own<Found extends WithHeader>(id: string, reading: Promise<Found>): Promise<Found> {
    const found = await reading.catch(async (error: unknown) => {
      if (error instanceof SessionNotFoundError) return undefined
      // Such an error describes the log, so it is only for the tenant whose log it is.
      if (isUnreadable(error)) await peek(id)
      throw error
    })
    if (found && isIn(scope, found.header)) return found
    throw new SessionNotFoundError(id)
  }
  return {
    identity: backend.identity,
    checkHeader: (header) => backend.checkHeader(header),
    lock: () => refuse('a view takes its locks through the pool'),
    close: async () => {},
    // `Blobs` walls these for callers. Deleting needs them whole, to see who else refers to a blob.
    blobs: backend.blobs,
    // A letter names its session's tenant and time of creation, and is delivered only if both match.
    mailbox: backend.mailbox,
    // It gives only ids, and each session is then read through the wall.
    unfinishedTurns: backend.unfinishedTurns,
    bulkWriter: bulkWriter && {
      createIfFree: async (header, records) => isIn(scope, header) && bulkWriter.createIfFree(header, records),
    },
    scrub: (removed) => backend.scrub(removed),
    async list(signal) {
      const { sessions } = await backend.list(signal, scope)
      return { sessions: sessions.filter(({ header }) => isIn(scope, header)), problems: [] }
    },
    read: (id, options) => own(id, backend.read(id, options)),
    catalog: {
      storeExists: () => catalog.storeExists(),
      has: (id) => catalog.has(id),
      owned: (ids) => catalog.owned(ids),
      peek,
      children: async (options) =>
        (await catalog.children({ ...options, scope })).filter((header) => isIn(scope, header)),
    },
    cache: cacheIn(backend.cache, scope),
    journal: {
      add: (intent) => journal.add(intent),
      pending: async () => (await journal.pending()).filter(({ tenantKey }) => tenantKey === tenantKeyOf(scope.tenant)),
      finish: (intents) => journal.finish(intents),
    },
    files: files && {
      locate: (header) => files.locate(header),
      salvage: (id) => peek(id).then(() => files.salvage(id)),
      copiesOf: (id) => peek(id).then(() => files.copiesOf(id)),
      readableLines: (path) => files.readableLines(path),
    },
    summaries: summaries && summariesIn(summaries, scope),
    tails: tails && { readTail: (id, request) => own(id, tails.readTail(id, request)) },
    openSearchIndex: async () => indexIn(await backend.openSearchIndex(), scope),
  }
}
