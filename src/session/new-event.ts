import { refuse } from '../events/errors.ts'
import { type Envelope, isSurfaceType, type SurfaceMarks } from '../events/event.ts'
import { type Fields, isName } from '../events/json.ts'
import { checkLoadable } from '../events/load-checks.ts'
import { snapshotPayload } from '../events/snapshot.ts'
import { checkPayload, isReservedType, KNOWN_SESSION_EVENT_TYPES, registrationOf } from '../events/vocabulary.ts'
import { checkOrder } from './lifecycle.ts'
import type { LogState } from './log-state.ts'

export interface AppendOptions extends Partial<SurfaceMarks> {
  /** Lets a program that does not know the event's type load the session all the same. */
  readonly ignorable?: boolean
}

function isIgnorable(type: string, asked: boolean | undefined): boolean {
  if (KNOWN_SESSION_EVENT_TYPES.has(type)) return asked === true
  if (!isName(type) || isReservedType(type)) refuse('no event may have this type')
  const registration = registrationOf(type)
  if (!registration && asked !== true) {
    refuse('this type is unknown; register it with registerEventType, or append it with { ignorable: true }')
  }
  return (asked ?? registration?.ignorable) !== false
}

/** The frozen event that would come next, having passed every check but the surface's. */
export function newEvent(state: LogState, type: string, data: unknown, options: AppendOptions = {}): Envelope {
  const { sourceEventSeqs, surfaceOp } = options
  const ignorable = isIgnorable(type, options.ignorable)
  if (!isSurfaceType(type) && (sourceEventSeqs !== undefined || surfaceOp !== undefined)) {
    refuse('only messages and tool results take surfaceOp or sourceEventSeqs')
  }
  const fields: Fields = { type, seq: state.seq, time: Date.now(), data: snapshotPayload(data) }
  if (sourceEventSeqs !== undefined) fields.sourceEventSeqs = snapshotCitations(sourceEventSeqs)
  if (surfaceOp !== undefined) fields.surfaceOp = snapshotPayload(surfaceOp, 'surfaceOp')
  if (ignorable) fields.ignorable = true

  const event = Object.freeze(fields) as unknown as Envelope
  checkPayload(type, event.data)
  checkLoadable(event)
  checkOrder(state.lifecycle, event)
  return event
}

/** A message cites each of its hundreds of chunks, so this skips the general copy. The load checks follow. */
function snapshotCitations(cited: unknown): unknown {
  return Array.isArray(cited) ? Object.freeze(cited.map((seq: unknown) => (seq === 0 ? 0 : seq))) : cited
}
