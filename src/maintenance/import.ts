import { quote, refuse } from '../events/errors.ts'
import type { Envelope } from '../events/event.ts'
import { type SessionHeader, toStoredHeader } from '../events/header.ts'
import { fieldsOf, walkJson } from '../events/json.ts'
import { chunksOfStream } from '../events/later-formats.ts'
import { firstSeqOf } from '../events/packed-rows.ts'
import { MAX_EVENT_DEPTH } from '../events/snapshot.ts'
import { readEvents } from '../session/event-log.ts'
import { Timeline } from '../session/timeline.ts'
import type { ReadLog, SessionRef } from '../store/reader.ts'
import { stamped } from '../store/wall/scope.ts'
import { blobsBeside } from './carry-blobs.ts'
import { copyLog, type Log } from './copy.ts'
import type { Store } from '../store/guard.ts'
import { renumbered } from './renumber.ts'

export interface ImportReport {
  readonly header: SessionHeader
  /** What could not be carried over as it was. */
  readonly notes: string[]
}

const NOTES: Readonly<Record<string, string>> = {
  'system/message': 'system messages became the system prompt of the request headers after them',
  'developer/message': 'changes to the list of tools are kept, but the model no longer sees them',
  'image/offload': 'images that were withheld from the model are shown to it again',
}

/** Later formats keep a stream inside its answer. Format 0 has an event for each chunk, so every seq changes. */
function fromLaterFormat({ header, timeline: source }: ReadLog, id: string, notes: Set<string>): Log {
  const timeline = new Timeline(id)
  const map = new Map<unknown, number>()
  const add = (event: Envelope): number => timeline.extend([event]).state.seq - 1
  for (const old of readEvents(source.log, 0, source.state.seq) as Envelope[]) {
    const { stream, ...data } = fieldsOf(old.data)
    const hasStream = Array.isArray(stream) && (old.type === 'assistant/message' || old.type === 'assistant/attempt')
    const chunkSeqs = chunksOfStream(hasStream ? stream : []).map(({ time, chunk }) =>
      add({
        type: 'assistant/chunk',
        seq: timeline.state.seq,
        time,
        data: { turn: data.turn, step: data.step, chunk },
      }),
    )
    if (old.type === 'assistant/attempt' && hasStream) continue
    if (old.ignorable)
      notes.add(
        NOTES[old.type] ?? `events of type ${quote(old.type)} are kept as ignorable, and nothing interprets them`,
      )
    if (/"type":"(image|file)"/.test(JSON.stringify(data.content ?? data.message ?? '')))
      notes.add('attachments are stored outside the log, and were not copied')
    const event = renumbered(old, timeline.state.seq, map, () => timeline.state.surface.view.nodes)
    const payload = old.type === 'session/end-seed' ? { data: {} } : hasStream && { data, sourceEventSeqs: chunkSeqs }
    map.set(old.seq, add({ ...event, ...payload }))
  }
  const seedLength = header.seedLength && (map.get(header.seedLength) ?? timeline.state.seq)
  return { header: toStoredHeader({ ...header, version: 0, id, seedLength }), timeline }
}

/** Loading accepts any depth, but an imported event is held to the limit of an appended one. */
async function checkDepth({ log, state }: Timeline): Promise<void> {
  await log.fetch(0, state.seq)
  for (const record of log.records(0, state.seq))
    walkJson(record.data, (_, depth) => {
      if (depth > MAX_EVENT_DEPTH) refuse(`event ${firstSeqOf(record)} is nested deeper than the limit of 1,000 levels`)
    })
}

/**
 * Stores a log file, or a session of this store that is in a later format, as a format-0 session that can be resumed.
 * The source is only read, and a different session with the same id is never overwritten.
 */
export async function importSession(
  store: Store,
  ref: SessionRef,
  options: { readonly id?: string } = {},
): Promise<ImportReport> {
  const { core } = store.sessions
  // A tenant may be given a file that has no tenant yet, which its view could not otherwise read.
  const read = await (typeof ref === 'string' ? core : core.root).reader.read(ref, { saveSnapshot: false })
  const source = { ...read, header: stamped(core.scope, read.header) }
  const { header, timeline, tornTail } = source
  await checkDepth(timeline)
  const isLater = header.version > 0
  const isInStore =
    isLater &&
    (await core.reader.peek(header.id).then(
      (stored) => stored.header.version > 0,
      () => false,
    ))
  const id = options.id ?? (isInStore ? `${header.id}-imported` : header.id)
  const notes = new Set(
    tornTail
      ? [`the last ${tornTail.length} bytes are an unfinished write, of which only whole events were taken`]
      : [],
  )
  const log = isLater ? fromLaterFormat(source, id, notes) : { header: toStoredHeader({ ...header, id }), timeline }
  const { missingBlobs } = await copyLog(
    log,
    core,
    typeof ref === 'string' ? core.blobsOf(header) : blobsBeside(ref.file, core.blobsOf(header)),
  )
  if (missingBlobs > 0) notes.add(`${missingBlobs} of its files were found neither beside the log nor in the store`)
  return { header: log.header, notes: [...notes] }
}
