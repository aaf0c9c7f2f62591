import type { SessionRef } from '../store/reader.ts'
import type { SessionStore } from '../store/session-store.ts'
import type { Projections } from './projections.ts'
import type { ProjectionSnapshot } from './unit.ts'

/** As `coldSnapshot`, and also for a log file outside the store, which has no cache. */
export async function snapshotOfLog(
  { sessions, projections }: { readonly sessions: SessionStore; readonly projections: Projections },
  ref: SessionRef,
): Promise<ProjectionSnapshot> {
  if (typeof ref === 'string') return projections.coldSnapshot(ref)
  const fold = projections.registry.newFold(projections.registry.units)
  await sessions.core.reader.read(ref, { visit: (record) => fold.add(record) })
  return fold.snapshot()
}
