import { blocksOf } from '../events/content.ts'
import { messageOf, quote, SessionFormatUnsupportedError } from '../events/errors.ts'
import { fieldsOf, jsonIn } from '../events/json.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import { registrationOf } from '../events/vocabulary.ts'
import { lastAnswerIn, pairCalls } from '../session/call-pairs.ts'
import type { LogState } from '../session/log-state.ts'
import { messageIn } from '../session/surface.ts'
import type { StoreProblem } from '../store/backend.ts'
import { type DamagePlace, SessionNotFoundError, SessionPersistenceCorruptionError } from '../store/errors.ts'
import { loadLog } from '../store/loaded-log.ts'
import { problemFrom } from '../store/problems.ts'
import type { WorkOptions } from '../store/progress.ts'
import type { SessionRef } from '../store/reader.ts'
import type { Store } from './guard.ts'

export interface Fault {
  readonly sessionId?: string
  readonly path: string
  /** `request` means that the session opens, but a provider would refuse its messages. */
  readonly kind: StoreProblem['kind'] | 'torn-tail' | 'unknown-type' | 'request'
  readonly place: DamagePlace
  readonly cause: string
  readonly remedy: string
}

const REPAIR = 'run "turnlog doctor --repair", which keeps the original'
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

async function faultsOf({ sessions }: Store, ref: SessionRef, signal: AbortSignal | undefined): Promise<Fault[]> {
  const name = typeof ref === 'string' ? ref : ref.file
  let canRepair = sessions.workshop.salvage !== undefined
  try {
    const log = await sessions.reader.open(ref, { ignoreCheckpoint: true })
    canRepair &&= log.header.version === 0
    let awaitsApproval = false
    const visit = (record: StorageRecord): void =>
      void (record.type === 'turn/end' && (awaitsApproval = fieldsOf(fieldsOf(record.data).reason).kind === 'blocked'))
    const { timeline, tornTail } = await loadLog(log, { signal, visit })
    const about = { sessionId: log.header.id, path: log.location.path }
    const faults = Array.from(requestFaults(timeline.state, awaitsApproval), ([seq, cause]): Fault => {
      return {
        ...about,
        kind: 'request',
        place: { seq },
        cause,
        remedy: 'build requests with the recorder or providerMessages(), which mend this; the log needs no change',
      }
    })
    for (const { type, seq } of timeline.state.pluginTypes.filter((each) => !registrationOf(each.type))) {
      const remedy = `load its plugin, or run "turnlog doctor --repair --ignore-type TYPE"`
      faults.push({
        ...about,
        kind: 'unknown-type',
        place: { seq },
        cause: `the type ${quote(type)} is unknown and not ignorable`,
        remedy,
      })
    }
    if (tornTail && !log.hasOwner && canRepair) {
      faults.push({
        ...about,
        kind: 'torn-tail',
        place: { offset: tornTail.offset },
        cause: `the last ${tornTail.length} bytes are an unfinished write`,
        remedy: `resume the session, or ${REPAIR}`,
      })
    }
    return faults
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
          remedy: canRepair ? REPAIR : REMEDIES.damaged,
        },
      ]
    }
    const cause =
      error instanceof SessionFormatUnsupportedError ? messageOf(error).replace(`${path}: `, '') : messageOf(error)
    return [{ sessionId: name, path, kind, place: {}, cause, remedy: REMEDIES[kind] }]
  }
}

/** Reads every byte of the sessions, trusting no checkpoint, and changes no log. */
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
      ...(await faultsOf(store, ref, signal).catch((error: unknown) =>
        refs || signal?.aborted ? Promise.reject(error) : [],
      )),
    )
  }
  const told = new Set(faults.map(({ path }) => path))
  for (const { path, sessionId, kind, message } of problems) {
    if (!told.has(path))
      faults.push({
        sessionId,
        path,
        kind: kind === 'damaged' ? 'ignored' : kind,
        place: {},
        cause: message,
        remedy: REMEDIES[kind === 'damaged' ? 'ignored' : kind],
      })
  }
  return { checked: all.length, faults }
}
