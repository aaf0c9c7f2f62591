// A backend that has only the required part, here over a Map. Every feature works on it, but binary content.
import { randomUUID } from 'node:crypto'
import {
  type Backend,
  type LogLock,
  recordsIn,
  seqAfter,
  type SessionHeader,
  SessionLockedError,
  SessionNotFoundError,
  type StorageRecord,
  type StoredLog,
  toStoredHeader,
} from 'turnlog/backend'

interface Entry {
  readonly header: SessionHeader
  /** Random, so that it cannot come round again after a backup is restored. */
  readonly revision: string
  readonly lines: readonly string[]
}

/** What every process that opens the store shares. */
export interface MapStore {
  readonly name: string
  readonly logs: Map<string, Entry>
  readonly locked: Set<string>
}

export const newMapStore = (): MapStore => ({ name: `map:${randomUUID()}`, logs: new Map(), locked: new Set() })

export function mapBackend({ name, logs, locked }: MapStore): Backend {
  function open(id: string): StoredLog | undefined {
    const entry = logs.get(id)
    if (!entry) return undefined
    const records = entry.lines.map((line) => JSON.parse(line) as StorageRecord)
    const last = records.at(-1)
    return {
      header: entry.header,
      revision: entry.revision,
      location: { kind: 'map', path: `${name}#${id}` },
      hasOwner: locked.has(id),
      length: last ? seqAfter(last) : 0,
      size: entry.lines.reduce((sum, line) => sum + line.length, 0),
      records: (from, to) => recordsIn(records, from, to),
    }
  }

  function store(header: SessionHeader, kept: readonly string[], added: Iterable<StorageRecord>): StoredLog {
    const lines = [...kept, ...Array.from(added, (record) => JSON.stringify(record))]
    logs.set(header.id, { header: toStoredHeader(header), revision: randomUUID(), lines })
    return open(header.id)!
  }

  function lock(id: string): LogLock {
    if (locked.has(id)) throw new SessionLockedError(id)
    locked.add(id)
    return {
      open: async () => open(id),
      create: async (header, batch) => store(header, [], batch.records(0)),
      append: async (records) => store(logs.get(id)!.header, logs.get(id)!.lines, records),
      replace: async ({ header, records }) => void store(header, [], records),
      remove: async () => void logs.delete(id),
      release: async () => void locked.delete(id),
    }
  }

  return {
    identity: name,
    list: async () => ({
      sessions: Array.from(logs.values(), ({ header, revision }) => ({ header, revision })),
      problems: [],
    }),
    read: async (id) => open(id) ?? Promise.reject(new SessionNotFoundError(id)),
    lock: async (id) => lock(id),
  }
}
