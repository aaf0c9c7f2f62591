import { quote, SessionFormatUnsupportedError, SessionValidationError } from '../events/errors.ts'
import type { Envelope } from '../events/event.ts'
import { checkOptions } from '../events/options.ts'
import { checkWritableVersion, type SessionHeader, toStoredHeader } from '../events/header.ts'
import { KNOWN_SESSION_EVENT_TYPES } from '../events/vocabulary.ts'
import type { Salvage } from '../contract/files.ts'
import { SessionPersistenceCorruptionError } from '../contract/errors.ts'
import { hashOf } from '../store/hash.ts'
import { loadLog } from '../store/loaded-log.ts'
import { type Branch, sortSalvage } from './branches.ts'
import { copyLog, type Log } from './copy.ts'
import { type ChangeOptions, checkNotInForeignUse, type Store } from '../store/guard.ts'
import { Rebuilder } from './rebuilder.ts'
import { checkReadsBack, repacked } from './rewrite.ts'

export interface RepairOptions extends ChangeOptions {
  /** Gives the report, and changes nothing. */
  readonly dryRun?: boolean
  /** Unknown event types to mark `ignorable`. */
  readonly ignoreTypes?: readonly string[]
}

export interface RepairReport {
  readonly sessionId: string
  /** Empty if the log needed nothing. */
  readonly changes: string[]
  readonly losses: string[]
  /** New sessions that hold what a second writer stored. */
  readonly forks: string[]
  readonly keptAt?: string
}

interface Plan extends RepairReport {
  readonly log: Log
  readonly forkLogs: Log[]
}

function headerFrom(
  id: string,
  found: unknown,
  salvage: Salvage,
  first: Envelope | undefined,
  changes: string[],
): SessionHeader {
  try {
    return toStoredHeader({ ...(found as SessionHeader), id })
  } catch (error) {
    if (!(error instanceof SessionValidationError)) throw error
    const cwd = salvage.guessCwd()
    changes.push(`rebuilt the header from the path and the first event, with ${cwd ? `cwd ${quote(cwd)}` : 'no cwd'}`)
    return toStoredHeader({ version: 0, id, createdAt: Math.max(0, first?.time ?? 0), cwd })
  }
}

function planFrom(id: string, salvage: Salvage, ignoreTypes: readonly string[]): Plan {
  const { header: found, branches, notes, endsInDamage } = sortSalvage(salvage.parts)
  const marked = new Set<string>()
  const rebuild = ({ events }: Branch): Rebuilder => {
    const rebuilder = new Rebuilder(id)
    for (const event of events) {
      const isMarked =
        !event.ignorable && ignoreTypes.includes(event.type) && !KNOWN_SESSION_EVENT_TYPES.has(event.type)
      if (isMarked) marked.add(`marked the events of type ${quote(event.type)} ignorable`)
      rebuilder.add(isMarked ? { ...event, ignorable: true, surfaceOp: undefined, sourceEventSeqs: undefined } : event)
    }
    if (endsInDamage) rebuilder.lose(`whatever followed event ${events.at(-1)?.seq ?? 'none'} was lost`)
    rebuilder.finish().state.checkTypesAreKnown()
    return rebuilder
  }
  const [main, ...others] = branches.map(rebuild) as [Rebuilder, ...Rebuilder[]]
  /** How many events of a rebuilt log come before an old seq. */
  const countBefore = ({ map }: Rebuilder, oldSeq: number): number =>
    ([...map].findLast(([seq]) => (seq as number) < oldSeq)?.[1] ?? -1) + 1

  const changes = [...notes, ...main.notes, ...marked]
  const stored = headerFrom(id, found, salvage, branches[0]!.events[0], changes)
  const header = stored.seedLength ? { ...stored, seedLength: countBefore(main, stored.seedLength) } : stored
  const forkLogs = others.map((other, index): Log => {
    const { events, partsAt } = branches[index + 1]!
    const forkId = `${id.slice(0, 36)}-${hashOf(JSON.stringify([id, events.at(-1)])).slice(0, 8)}`
    changes.push(`kept a second writer's events from seq ${partsAt} on as the fork ${quote(forkId)}`)
    return {
      header: toStoredHeader({ ...header, id: forkId, parentSession: id, seedLength: countBefore(other, partsAt) }),
      timeline: other.timeline,
    }
  })
  changes.push(`wrote the log anew, with ${main.timeline.state.seq} events`)
  return {
    sessionId: id,
    changes,
    losses: main.losses,
    forks: forkLogs.map((fork) => fork.header.id),
    log: { header, timeline: main.timeline },
    forkLogs,
  }
}

/** Mends one damaged log, and keeps the original beside it. A log that needs nothing is not touched. */
export async function repairSession(store: Store, id: string, options: RepairOptions = {}): Promise<RepairReport> {
  const { core } = store.sessions
  const { reader, pool, backend } = core
  checkOptions('repairSession', options, ['dryRun', 'ignoreTypes', 'force'])
  const { dryRun, ignoreTypes = [] } = options
  const unchanged: RepairReport = { sessionId: id, changes: [], losses: [], forks: [] }

  const plan = async (): Promise<Plan | { tornBytes: number } | undefined> => {
    let isLater = false
    try {
      const log = await reader.open(id, { ignoreSnapshot: true })
      isLater = log.header.version > 0
      const { timeline, tornTail } = await loadLog(log)
      timeline.state.checkTypesAreKnown(log.location)
      return tornTail && !log.hasOwner && !isLater ? { tornBytes: tornTail.length } : undefined
    } catch (error) {
      const isUnknownType = error instanceof SessionFormatUnsupportedError && ignoreTypes.length > 0
      const isMendable =
        (error instanceof SessionPersistenceCorruptionError || isUnknownType) &&
        !/\.v\d+\.jsonl[^/]*$/.test(error.location?.path ?? '')
      if (!isMendable || isLater || !backend.files) throw error
      if (isUnknownType) await reader.peek(id).then(({ header }) => checkWritableVersion(header, error.location!))
      return planFrom(id, await backend.files.salvage(id), ignoreTypes)
    }
  }

  const first = await plan()
  if (!first) return unchanged
  if ('tornBytes' in first) {
    const report = { ...unchanged, changes: [`moved ${first.tornBytes} bytes of an unfinished write to a side file`] }
    if (dryRun) return report
    const cut = await pool.withLock(id, {}, async (lock) => {
      checkNotInForeignUse(id, lock, options)
      const log = await lock.open()
      return log && (await loadLog(log)).tornTail && lock.file?.cutTornTail()
    })
    return { ...report, keptAt: cut?.keptAt }
  }
  const reportOf = ({ sessionId, changes, losses, forks }: Plan): RepairReport => ({
    sessionId,
    changes,
    losses,
    forks,
  })
  if (dryRun) return reportOf(first)
  return pool.withLock(id, {}, async (lock) => {
    checkNotInForeignUse(id, lock, options)
    // The log may have changed before it was locked.
    const final = await plan()
    if (!final || 'tornBytes' in final) return unchanged
    // Forks come first. If the repair stops here, the next one finds them already stored.
    for (const fork of final.forkLogs) await copyLog(fork, core)
    const { header, timeline } = final.log
    let keptAt: string | undefined
    await lock.replace({
      header,
      records: repacked(timeline),
      onOriginalKept: (path) => (keptAt = path),
      verify: (written) => checkReadsBack(written, timeline),
    })
    return { ...reportOf(final), keptAt }
  })
}
