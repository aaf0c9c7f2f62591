import { SessionFormatUnsupportedError } from '../events/errors.ts'
import { checkHeapHolds } from '../events/heap-guard.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import type { SessionSnapshot, StoredLog } from '../contract/log.ts'
import type { Scope } from '../contract/scope.ts'
import type { Listing, StoreProblem } from '../contract/backend.ts'
import { SessionNotFoundError, SessionPersistenceCorruptionError } from '../contract/errors.ts'
import { problemFrom } from '../store/problems.ts'
import type { OnProgress } from '../store/progress.ts'
import type { StoreReader } from '../store/reader.ts'
import type { IndexChange, IndexedSession, SearchDocument, SearchIndex } from '../contract/search-index.ts'
import { surfaceOf } from './corpus.ts'
import { searchText } from './event-text.ts'
import { indexTerms } from './words.ts'

/** One transaction takes about this much text. Larger ones are quicker, and keep other processes waiting longer. */
const BATCH_CHARACTERS = 8 * 1024 * 1024
const BYTES_TO_INDEX_A_CHARACTER = 4

/** Raise it when `searchText` changes. A session whose state does not begin with it is indexed again from its start. */
const TEXT_VERSION = 2
export const CURRENT_STATE = `{"text":${TEXT_VERSION},`

/** How far a session is indexed, or why it is not. Every session has one, so it leaves out what it can. */
type State =
  | {
      readonly prefix: string
      readonly seq: number
      readonly generation: number
      /** Given where it differs from the prefix's fingerprint. */
      readonly revision?: string
      readonly isRunning?: true
      readonly problem?: undefined
    }
  | { readonly revision: string; readonly problem: StoreProblem }

type Text = Pick<SearchDocument, 'seq' | 'type' | 'time' | 'text'>

/** A running turn may be found crashed later, with no change to its log. Damage is reported at every search. */
const entryFor = (state: State): IndexedSession => ({
  revision: state.problem || state.isRunning ? '' : (state.revision ?? state.prefix),
  state: JSON.stringify({ text: TEXT_VERSION, ...state }),
})

const stateIn = (entry: IndexedSession | undefined): State | undefined =>
  entry?.state.startsWith(CURRENT_STATE) ? (JSON.parse(entry.state) as State) : undefined

/** Keeps a search index current by reading only what is new in each log, whoever wrote it. */
export class Indexer {
  readonly #reader: StoreReader
  readonly #index: SearchIndex

  constructor(reader: StoreReader, index: SearchIndex) {
    this.#reader = reader
    this.#index = index
  }

  /** With `covers`, the list is all that a scope has, and its other entries are removed. Resolves to what could not be read. */
  async catchUp(
    listed: readonly SessionSnapshot[],
    options: { covers?: { scope: Scope | undefined }; signal?: AbortSignal; onProgress?: OnProgress },
  ): Promise<StoreProblem[]> {
    const { covers, signal, onProgress } = options
    const which =
      covers && !covers.scope ? undefined : { ids: listed.map(({ header }) => header.id), scope: covers?.scope }
    const read = (): Promise<Map<string, IndexedSession>> => this.#index.sessions(which)
    const problems = new Map<string, StoreProblem>()
    const attempts = new Map<string, number>()
    let indexed = await read()
    const isStale = ({ header: { id }, revision }: SessionSnapshot): boolean => {
      const entry = indexed.get(id)
      if (entry?.revision === revision) return !entry.state.startsWith(CURRENT_STATE)
      const state = entry?.revision === '' ? stateIn(entry) : undefined
      if (!state?.problem || state.revision !== revision) return true
      problems.set(id, state.problem)
      return false
    }
    if (covers) await this.#removeUnlisted(listed, indexed)

    const stale = listed.filter(isStale)
    // Two processes that begin at different places share the work.
    const queue = stale.splice(Math.floor(Math.random() * stale.length)).concat(stale)
    const total = queue.length
    for (let next = 0; next < queue.length;) {
      const batch: [SessionSnapshot, IndexChange][] = []
      for (let characters = 0; next < queue.length && characters < BATCH_CHARACTERS; next++) {
        signal?.throwIfAborted()
        onProgress?.({ done: Math.min(next, total - 1), total })
        const session = queue[next]!
        const change =
          isStale(session) && (await this.#changeFor(session, indexed.get(session.header.id), problems, signal))
        if (!change) continue
        batch.push([session, change])
        for (const { text } of change.documents) characters += text.length
      }
      if (batch.length === 0) break
      await this.#index.update(
        batch.map(([, change]) => change),
        (change) => this.#isCurrent(change),
      )
      indexed = await read()
      for (const [session, { id, next: wanted }] of batch) {
        // Another process got in first, perhaps with an older look at the log.
        const tries = (attempts.get(id) ?? 0) + 1
        if (indexed.get(id)?.state !== wanted.state && tries < 3) queue.push(session)
        attempts.set(id, tries)
      }
    }
    if (total > 0) onProgress?.({ done: total, total })
    return [...problems.values()]
  }

  /** The sessions that were indexed from events which their logs no longer have, as after a backup is restored. */
  async aheadOfLogs(list: () => Promise<Listing>): Promise<string[]> {
    // An index that cannot be read is for `erase` to deal with.
    const indexed = await this.#index.sessions().catch(() => new Map<string, IndexedSession>())
    if (indexed.size === 0) return []
    const revisions = new Map((await list()).sessions.map(({ header, revision }) => [header.id, revision]))
    const ahead: string[] = []
    for (const [id, entry] of indexed) {
      if (entry.revision === revisions.get(id)) continue
      const state = JSON.parse(entry.state) as State
      if (state.problem) continue
      if (!revisions.has(id) || !(await this.#reader.stillStartsWith(id, state.prefix))) ahead.push(id)
    }
    return ahead
  }

  /** Whether the log still has the events that a change was made from. */
  async #isCurrent({ id, next, fingerprint, documents }: IndexChange): Promise<boolean> {
    if (documents.length === 0) return true
    try {
      if ((await this.#reader.peek(id)).revision === next.revision) return true
      return await this.#reader.stillStartsWith(id, fingerprint)
    } catch {
      return false
    }
  }

  async #removeUnlisted(
    listed: readonly SessionSnapshot[],
    indexed: ReadonlyMap<string, IndexedSession>,
  ): Promise<void> {
    const ids = new Set(listed.map(({ header }) => header.id))
    const gone = [...indexed.keys()].filter((id) => !ids.has(id))
    if (gone.length > 0) await this.#index.remove(gone)
  }

  async #changeFor(
    { header: { id, tenant }, revision }: SessionSnapshot,
    entry: IndexedSession | undefined,
    problems: Map<string, StoreProblem>,
    signal: AbortSignal | undefined,
  ): Promise<IndexChange | undefined> {
    try {
      const state = stateIn(entry)
      const change = await this.#reader.withLog(id, (log) => this.#readNew(log, state, signal))
      return change.next.state === entry?.state ? undefined : { id, expected: entry?.state, ...change }
    } catch (error) {
      signal?.throwIfAborted()
      if (error instanceof SessionNotFoundError) return undefined
      const problem = problemFrom(id, error)
      problems.set(id, problem)
      const isLasting =
        error instanceof SessionPersistenceCorruptionError || error instanceof SessionFormatUnsupportedError
      return isLasting
        ? {
            id,
            tenant,
            expected: entry?.state,
            next: entryFor({ revision, problem }),
            fingerprint: revision,
            from: 0,
            documents: [],
          }
        : undefined
    }
  }

  async #readNew(
    log: StoredLog,
    state: State | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Omit<IndexChange, 'id' | 'expected'>> {
    const before = state?.problem ? undefined : state
    const from = before?.seq ?? 0
    const texts: Text[] = []
    const visit = (record: StorageRecord): void => {
      if (isPackedRow(record)) return
      const text = searchText(record)
      if (text) texts.push({ seq: record.seq, type: record.type, time: record.time, text })
    }
    const { history, timeline, closers, hasOwner } = await this.#reader.read(log, {
      from,
      visit,
      signal,
      skipChunks: true,
      saveSnapshot: !!before,
    })
    if (before && !(await history.startsWith(before.prefix)))
      return this.#readNew(await this.#reader.open(log.header.id), undefined, signal)
    const { fingerprint } = history
    checkHeapHolds(texts.reduce((sum, { text }) => sum + text.length, 0) * BYTES_TO_INDEX_A_CHARACTER)

    // What lies past the fingerprint, such as a crashed turn's closers, is replaced by the next change.
    closers.forEach(visit)
    const { surface, lifecycle } = timeline.addOwn(closers).state
    const { generation } = surface
    const wasReplaced = generation !== (before?.generation ?? 0)
    const nodes = new Set(wasReplaced ? surface.view.nodes : texts.map(({ seq }) => seq))
    const documents = texts.map((each) => ({
      ...each,
      isStored: each.seq < log.length,
      surface: surfaceOf(each.type, each.seq, nodes),
      terms: indexTerms(each.text),
    }))
    const next = entryFor({
      prefix: fingerprint,
      seq: log.length,
      generation,
      ...(log.revision !== fingerprint && { revision: log.revision }),
      ...(hasOwner && lifecycle.inTurn && { isRunning: true }),
    })
    return {
      tenant: log.header.tenant,
      next,
      fingerprint,
      from,
      documents,
      surface: wasReplaced && before ? [...nodes] : undefined,
    }
  }
}
