import { refuse } from './errors.ts'
import type { SessionEvent } from './event.ts'
import { deepFreeze, isObject } from './json.ts'
import { checkEnvelope, checkLoadable } from './load-checks.ts'
import { snapshotPayload } from './snapshot.ts'

/** A frozen copy of something that should be an event. Each field has the limits that `append` gives it. */
export function copyEvent(event: unknown): unknown {
  if (!isObject(event)) refuse('an event must be an object')
  const fields = Object.entries(event).filter(([, value]) => value !== undefined)
  return Object.freeze(Object.fromEntries(fields.map(([key, value]) => [key, snapshotPayload(value, key)])))
}

/** Checks an event that nobody else holds, and freezes it in place. */
export function adoptSessionEvent<Event extends SessionEvent>(event: Event): Event {
  checkEnvelope(event)
  checkLoadable(event)
  return deepFreeze(event)
}

/** A checked, frozen copy of a borrowed event. */
export const snapshotSessionEvent = <Event extends SessionEvent>(event: Event): Event =>
  adoptSessionEvent(copyEvent(event) as Event)
