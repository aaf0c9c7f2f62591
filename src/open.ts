import { withDefaults } from './backends/defaults.ts'
import { JsonlBackend, openLogFile } from './backends/jsonl/backend.ts'
import { type ParsedLocation, parseLocation, type StoreLocation } from './location.ts'
import { finishIntents } from './maintenance/intents.ts'
import { type OpenOptions, type Settings, settingsFrom } from './options.ts'
import { Projections } from './projections/projections.ts'
import { statsUnit } from './projections/stats-unit.ts'
import { usageUnit } from './projections/usage-unit.ts'
import { SessionQuery } from './query/query.ts'
import { Recorder } from './recorder/recorder.ts'
import type { Session } from './session/session.ts'
import type { Backend } from './contract/backend.ts'
import type { Blobs } from './store/blobs.ts'
import type { SessionPersistence } from './store/persistence.ts'
import { SessionStore } from './store/session-store.ts'
import { StoreCore } from './store/store-core.ts'
import { planTelemetry } from './telemetry/plan.ts'
import { SessionTelemetry } from './telemetry/telemetry.ts'
import { SessionTitles } from './titles/titles.ts'

/** An open store. */
export interface Turnlog extends AsyncDisposable {
  /** Where the store is. */
  readonly location: string
  readonly sessions: SessionStore
  readonly persistence: SessionPersistence
  readonly blobs: Blobs
  readonly projections: Projections
  readonly titles: SessionTitles
  readonly query: SessionQuery
  readonly telemetry: SessionTelemetry
  /** Records turns into a live session. */
  recorder(session: Session): Recorder
  /** Stores what is waiting and releases every session. Rejects if anything could not be stored. */
  close(): Promise<void>
}

/** A database's driver is loaded only if it is used. */
async function backendAt(location: ParsedLocation, settings: Settings): Promise<Backend> {
  switch (location.kind) {
    case 'folder':
      return new JsonlBackend(location.path, settings)
    case 'sqlite':
      return (await import('./backends/sqlite/backend.ts')).SqliteBackend.open(location.path, settings)
    case 'postgres':
      return (await import('./backends/postgres/backend.ts')).PostgresBackend.open(location.server, settings)
    case 'custom':
      return location.backend
  }
}

/** Opens a store: by default `TURNLOG_STORE`, then `~/.turnlog/sessions`. Nothing is created until an event is stored. */
export async function open(location?: StoreLocation, options: OpenOptions = {}): Promise<Turnlog> {
  const parsed = parseLocation(location)
  const settings = settingsFrom(
    parsed.kind === 'postgres' ? { ...options, schema: options.schema ?? parsed.schema } : options,
  )
  const telemetryPlan = await planTelemetry(settings.telemetry, settings.onWarning)
  const backend = withDefaults(await backendAt(parsed, settings))
  const sessions = new SessionStore(new StoreCore(backend, { openFile: openLogFile, finishIntents }, settings))
  const projections = new Projections(sessions, settings)
  projections.register(statsUnit)
  projections.register(usageUnit)
  const titles = new SessionTitles(sessions, projections, settings)
  const query = new SessionQuery(sessions, projections, settings)
  // A failure here is met again, and told, by the first search.
  if (settings.openAt === 'startup') query.updateIndex().catch(() => {})
  const close = (): Promise<void> => sessions.close()
  return {
    location: backend.identity,
    sessions,
    persistence: sessions.persistence,
    blobs: sessions.core.blobs,
    projections,
    titles,
    query,
    telemetry: new SessionTelemetry(sessions, telemetryPlan),
    recorder: (session) =>
      new Recorder(session, {
        flush: () => sessions.flush(session),
        beforeRequest: () => titles.beforeRequest(session),
      }),
    close,
    [Symbol.asyncDispose]: close,
  }
}
