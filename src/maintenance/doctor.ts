import { blocksOf } from '../events/content.ts'
import { messageOf, quote, SessionTooLargeError } from '../events/errors.ts'
import { fieldsOf, jsonIn } from '../events/json.ts'
import type { SessionHeader } from '../events/header.ts'
import { isPackedRow, type StorageRecord } from '../events/packed-rows.ts'
import { registrationOf } from '../events/vocabulary.ts'
import { lastAnswerIn, pairCalls } from '../session/call-pairs.ts'
import type { LogState } from '../session/log-state.ts'
import { messageIn } from '../session/surface.ts'
import type { StoreProblem } from '../contract/backend.ts'
import type { StoredLog } from '../contract/log.ts'
import { type DamagePlace, SessionNotFoundError, SessionPersistenceCorruptionError } from '../contract/errors.ts'
import { hashesIn } from '../store/blobs.ts'
import { loadLog } from '../store/loaded-log.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import type { SessionRef } from '../store/reader.ts'
import type { StoreCore } from '../store/store-core.ts'
import { blobsBeside } from './carry-blobs.ts'
import type { Store } from '../store/guard.ts'
import { isMisplaced } from './rewrite.ts'

export interface Fault {
  readonly sessionId?: string
  readonly path: string
  /**
   * With `request`, the session opens but a provider would refuse its messages. With `incompatible`, it opens here but
   * not in dsh. `unfinished` is maintenance that was killed, or is running now.
   */
  readonly kind:
    | StoreProblem['kind']
    | 'torn-tail'
    | 'unknown-type'
    | 'request'
    | 'missing-blob'
    | 'incompatible'
    | 'unfinished'
  readonly place: DamagePlace
  readonly cause: string
  readonly remedy: string
}

const REPAIR = 'run "turnlog doctor --repair", which keeps the original'
const VACUUM = 'run "turnlog vacuum", which mends this and keeps every event'
const MEND_REQUESTS = 'build requests with the recorder or providerMessages(), which mend this; the log needs no change'
const IGNORE_TYPE = 'load its plugin, or run "turnlog doctor --repair --ignore-type TYPE"'
const RESTORE_BLOB =
  'put the bytes back with log.blobs.put, or restore them from a backup; until then the model gets a notice'
const REMEDIES: Record<StoreProblem['kind'], string> = {
  damaged: 'restore it from a backup',
  unsupported: 'open it with the program that wrote it',
  unreadable: 'check its permissions and its disk',
  ignored: 'move it out of the store, or import it under another id',
}

function hasLoneSurrogate(blocks: readonly unknown[], depth = 0): boolean {
  return blocks
    .map(fieldsOf)
    .some(
      (block) =>
        /\p{Surrogate}/u.test(String(block.text ?? block.arguments)) ||
        (depth < 8 && hasLoneSurrogate(blocksOf(block), depth + 1)),
    )
}

function* requestFaults(
  { surface, lifecycle }: LogState,
  awaitsApproval: boolean,
): Generator<[seq: number, cause: string]> {
  const { nodes } = surface
  for (const node of nodes)
    if (hasLoneSurrogate(blocksOf(messageIn(node)))) yield [node.seq, 'its text is cut inside a character']
  // The last answer's calls may still be running, be closed by resuming, or wait for approval.
  const mayWait = lifecycle.inTurn || awaitsApproval
  const lastAnswer = lastAnswerIn(nodes)
  for (const { block, askedAt, answeredAt } of pairCalls(nodes)) {
    const { seq } = nodes[askedAt]!
    if (jsonIn(String(block.arguments) || '{}') === undefined)
      yield [seq, `the arguments of call ${quote(block.id)} are not JSON`]
    if (answeredAt === undefined && !(mayWait && askedAt === lastAnswer))
      yield [seq, `call ${quote(block.id)} has no result`]
  }
}

type Finding = Pick<Fault, 'kind' | 'place' | 'cause' | 'remedy'>

/** Reads a log from its first byte, and gives what is wrong with one that loads. */
async function findingsIn(core: StoreCore, ref: SessionRef, log: StoredLog, signal?: AbortSignal): Promise<Finding[]> {
  let awaitsApproval = false
  const blobSeqs = new Map<string, number>()
  const visit = (record: StorageRecord): void => {
    if (isPackedRow(record) || record.type === 'assistant/chunk') return
    if (record.type === 'turn/end') awaitsApproval = fieldsOf(fieldsOf(record.data).reason).kind === 'blocked'
    for (const hash of hashesIn([record])) if (!blobSeqs.has(hash)) blobSeqs.set(hash, record.seq)
  }
  const { timeline, tornTail } = await loadLog(log, { signal, visit })
  const findings: Finding[] = []
  const add = (kind: Fault['kind'], place: DamagePlace, cause: string, remedy: string): void =>
    void findings.push({ kind, place, cause, remedy })

  for (const [seq, cause] of requestFaults(timeline.state, awaitsApproval))
    add('request', { seq }, cause, MEND_REQUESTS)
  for (const { type, seq } of timeline.state.pluginTypes.filter((each) => !registrationOf(each.type)))
    add('unknown-type', { seq }, `the type ${quote(type)} is unknown and not ignorable`, IGNORE_TYPE)
  const blobs = typeof ref === 'string' ? core.blobs : blobsBeside(ref.file, core.blobs)
  for (const [hash, seq] of blobSeqs)
    if (!(await blobs.get({ $blob: hash })))
      add('missing-blob', { seq }, `the blob ${hash} that it refers to is missing or damaged`, RESTORE_BLOB)
  if (!canRepair(core, log.header)) return findings

  if (tornTail && !log.hasOwner) {
    const cause = `the last ${tornTail.length} bytes are an unfinished write`
    add('torn-tail', { offset: tornTail.offset }, cause, `resume the session, or ${REPAIR}`)
  }
  if (log.file?.incompatibility) add('incompatible', {}, log.file.incompatibility, VACUUM)
  if (typeof ref === 'string' && isMisplaced(core, log))
    add('incompatible', {}, 'it is not in the folder that its header gives it, so dsh refuses the whole store', VACUUM)
  return findings
}

const canRepair = ({ backend }: StoreCore, header: SessionHeader | undefined): boolean =>
  backend.files !== undefined && !header?.version

async function faultsOf(core: StoreCore, ref: SessionRef, signal: AbortSignal | undefined): Promise<Fault[]> {
  const name = typeof ref === 'string' ? ref : ref.file
  let header: SessionHeader | undefined
  const check = async (log: StoredLog): Promise<Fault[]> => {
    const about = { sessionId: (header = log.header).id, path: log.location.path }
    return (await findingsIn(core, ref, log, signal)).map((finding) => ({ ...about, ...finding }))
  }
  try {
    return await core.reader.withLog(ref, check, { ignoreSnapshot: true })
  } catch (error) {
    signal?.throwIfAborted()
    if (error instanceof SessionNotFoundError) throw error
    const { path, kind } = problemFrom(name, error)
    if (error instanceof SessionPersistenceCorruptionError) {
      return [
        {
          sessionId: name,
          path,
          kind,
          place: error.place,
          cause: messageOf(error.cause),
          remedy: canRepair(core, header) ? REPAIR : REMEDIES.damaged,
        },
      ]
    }
    const cause = messageOf(error).replace(`${path}: `, '')
    const remedy = error instanceof SessionTooLargeError ? 'give Node more memory, or delete it' : REMEDIES[kind]
    return [{ sessionId: name, path, kind, place: {}, cause, remedy }]
  }
}

/** Reads every byte of the sessions, trusting no snapshot, and changes no log. */
export async function diagnose(
  store: Store,
  { refs, signal, onProgress }: WorkOptions & { readonly refs?: readonly SessionRef[] } = {},
): Promise<{ checked: number; faults: Fault[] }> {
  const { sessions = [], problems = [] } = refs ? {} : await store.sessions.persistence.scan(signal)
  const unlisted = problems.flatMap(({ sessionId, kind }) => (kind === 'ignored' ? [] : (sessionId ?? [])))
  const all = refs ?? [...new Set([...sessions.map(({ header }) => header.id), ...unlisted])]
  const faults: Fault[] = []
  for (const [done, ref] of all.entries()) {
    onProgress?.({ done, total: all.length })
    // A session that was listed may have been deleted since.
    faults.push(
      ...(await faultsOf(store.sessions.core, ref, signal).catch((error: unknown) =>
        refs || signal?.aborted ? Promise.reject(error) : [],
      )),
    )
  }
  const reported = new Set(faults.map(({ path }) => path))
  for (const { path, sessionId, kind, message } of problems) {
    if (!reported.has(path))
      faults.push({
        sessionId,
        path,
        kind: kind === 'damaged' ? 'ignored' : kind,
        place: {},
        cause: message,
        remedy: REMEDIES[kind === 'damaged' ? 'ignored' : kind],
      })
  }
  const { journal, identity } = store.sessions.core.backend
  for (const { kind, sessionId } of refs ? [] : await journal.pending()) {
    const cause = `the ${{ move: 'move of', remove: 'deletion of', erase: 'erasure in' }[kind]} session ${quote(sessionId)} has begun and not finished`
    const remedy = 'unless it is running now, run it again or run "turnlog vacuum"'
    faults.push({ sessionId, path: identity, kind: 'unfinished', place: {}, cause, remedy })
  }
  return { checked: all.length, faults }
}
