// A blob may hold the text too: an attached text file, or the saved state of a run that awaits approval.
import { isUtf8 } from 'node:buffer'
import { fieldsOf, isObject, jsonIn } from '../../events/json.ts'
import { PAUSED_EVENT } from '../../events/vocabulary.ts'
import { type Blobs, hashesIn } from '../../store/blobs.ts'
import { hashOf } from '../../store/hash.ts'
import { mapContent, mapEntries, mapItems } from './content.ts'
import { eventsAmong, mapPayloads, type Records } from './records.ts'
import type { Secret } from './secret.ts'
import { ruleFor } from './text.ts'

export interface ErasedBlobs {
  /** With references to the new blobs. */
  readonly records: Records
  readonly added: readonly Buffer[]
  /** How many blobs hold the text and are not text themselves, so that a marker would break them. */
  readonly binary: number
}

function withHashes(value: unknown, hashes: ReadonlyMap<unknown, string>): unknown {
  if (Array.isArray(value)) return mapItems(value, (item) => withHashes(item, hashes))
  if (!isObject(value)) return value
  return mapEntries(value, (key, field) => [key, (key === '$blob' && hashes.get(field)) || withHashes(field, hashes)])
}

export async function withoutTextInBlobs(records: Records, secret: Secret, blobs: Blobs): Promise<ErasedBlobs> {
  const paused = eventsAmong(records).filter(({ type }) => type === PAUSED_EVENT)
  const states = new Set(paused.map(({ data }) => fieldsOf(fieldsOf(data).state).$blob))
  const newHashes = new Map<unknown, string>()
  const added: Buffer[] = []
  let binary = 0
  for (const hash of hashesIn(records)) {
    const bytes = await blobs.get({ $blob: hash })
    const text = bytes?.toString() ?? ''
    if (!bytes || !secret.isIn(text)) continue
    // A PDF may be all ASCII, and finds its objects by their offsets.
    if (!isUtf8(bytes) || text.startsWith('%PDF-')) {
      binary++
      continue
    }
    const state = states.has(hash) ? jsonIn(text) : undefined
    const erased = state ? JSON.stringify(mapContent(state, ruleFor(secret))) : secret.erasedFrom(text)
    if (erased === text) continue
    added.push(Buffer.from(erased))
    newHashes.set(hash, hashOf(added.at(-1)!))
  }
  return {
    records: added.length > 0 ? mapPayloads(records, ({ data }) => withHashes(data, newHashes)) : records,
    added,
    binary,
  }
}
