import { withDefaults } from './backends/defaults.ts'
import { JsonlBackend, openLogFile } from './backends/jsonl/backend.ts'
import type { Backend } from './contract/backend.ts'
import type { Scope } from './contract/scope.ts'
import { SessionLabels } from './edits/labels.ts'
import { EditReceiver } from './edits/receiver.ts'
import { quote, refuse } from './events/errors.ts'
import { isUint } from './events/json.ts'
import { checkOptions } from './events/options.ts'
import { type ParsedLocation, parseLocation, type StoreLocation } from './location.ts'
import { finishIntents } from './maintenance/intents.ts'
import { type OpenOptions, type Settings, settingsFrom } from './options.ts'
import { CacheWriter } from './projections/cache-writer.ts'
import { overviewUnit } from './projections/overview-unit.ts'
import { Projections } from './projections/projections.ts'
import { ProjectionRegistry } from './projections/registry.ts'
import { statsUnit } from './projections/stats-unit.ts'
import { summarizer } from './projections/summary.ts'
import { usageUnit } from './projections/usage-unit.ts'
import { SessionQuery } from './query/query.ts'
import { SearchQueue } from './query/search-queue.ts'
import { Recorder } from './recorder/recorder.ts'
import { type InterruptedHandler, Watcher, type WatchOptions } from './recovery/watcher.ts'
import type { Session } from './session/session.ts'
import type { Blobs } from './store/blobs.ts'
import { Engine } from './store/engine.ts'
import type { SessionPersistence } from './store/persistence.ts'
import { SessionStore } from './store/session-store.ts'
import { StoreCore } from './store/store-core.ts'
import { checkIsOperator } from './store/wall/scope.ts'
import { planTelemetry, type TelemetryPlan } from './telemetry/plan.ts'
import { type SessionTelemetry, Telemetry, telemetryIn } from './telemetry/telemetry.ts'
import { SessionTitles, startTitles } from './titles/titles.ts'

export interface DrainOptions {
  /** How long running tools have to finish. Default: 10,000. */
  readonly graceMs?: number
}

/** An open store, or one tenant's view of it. */
export interface Turnlog extends AsyncDisposable {
  /** Where the store is. */
  readonly location: string
  readonly sessions: SessionStore
  readonly persistence: SessionPersistence
  readonly blobs: Blobs
  readonly projections: Projections
  readonly titles: SessionTitles
  readonly labels: SessionLabels
  readonly query: SessionQuery
  readonly telemetry: SessionTelemetry
  /** Records turns into a live session. */
  recorder(session: Session): Recorder
  /** The store as one tenant has it: other sessions are absent. It does no I/O, so make one for each request. */
  tenant(id: string): Turnlog
  /** Calls the handler for each session whose turn was interrupted. Any number of processes may watch one store. */
  watchInterrupted(handler: InterruptedHandler, options?: WatchOptions): Watcher
  /** For a process that is about to end: takes no new turn, and leaves each open one for another process to finish. */
  drain(options?: DrainOptions): Promise<void>
  /** Stores what is waiting and releases every session. Rejects if anything could not be stored. On a view it does nothing. */
  close(): Promise<void>
}

/** A database's driver is loaded only if it is used. */
async function backendAt(location: ParsedLocation, settings: Settings): Promise<Backend> {
  switch (location.kind) {
    case 'folder':
      return new JsonlBackend(location.path, settings)
    case 'sqlite':
      return (await import('./backends/sqlite/backend.ts')).SqliteBackend.open(location.path, settings, summarizer)
    case 'postgres':
      return (await import('./backends/postgres/backend.ts')).PostgresBackend.open(
        location.server,
        settings,
        summarizer,
      )
    case 'custom':
      return location.backend
  }
}

async function drain({ engine, scope }: StoreCore, options: DrainOptions = {}): Promise<void> {
  checkIsOperator(scope, 'drain')
  checkOptions('drain', options, ['graceMs'])
  const { graceMs = 10_000 } = options
  if (!isUint(graceMs)) refuse(`graceMs must be a whole number of milliseconds, not ${quote(graceMs)}`)
  await engine.drain(graceMs)
}

/** Starts the features that listen to the whole store, and gives the operator's view. */
function assemble(root: StoreCore, settings: Settings, telemetryPlan: TelemetryPlan): Turnlog {
  const all = new SessionStore(root)
  const registry = new ProjectionRegistry(all, settings.onWarning)
  const cacheWriter = new CacheWriter(all, registry, settings)
  for (const unit of [statsUnit, usageUnit, overviewUnit]) registry.register<unknown>(unit)
  const titleService = startTitles(all, registry, settings)
  const searches = new SearchQueue(root.engine, settings)
  const telemetry = new Telemetry(all, telemetryPlan)
  if (root.backend.mailbox) new EditReceiver(root, root.backend.mailbox).start()

  function viewOf(core: StoreCore): Turnlog {
    const sessions = new SessionStore(core)
    const projections = new Projections(core, registry, cacheWriter)
    const titles = new SessionTitles(sessions, titleService)
    const within = (scope: Scope): SessionQuery => viewOf(core.within(scope)).query
    const close = (): Promise<void> => core.close()
    return {
      location: core.backend.identity,
      sessions,
      persistence: core.persistence,
      blobs: core.blobs,
      projections,
      titles,
      labels: new SessionLabels(core, projections),
      query: new SessionQuery({ sessions, projections, searches, within }, settings),
      telemetry: core.scope ? telemetryIn(telemetry, core.scope) : telemetry,
      recorder: (session) =>
        new Recorder(session, {
          sessions,
          turns: core.engine.turns,
          listUnfinished(turn) {
            const writer = core.live.handleOf(session)?.writer
            if (writer) writer.unfinishedTurn = turn
          },
          flush: () => sessions.flush(session),
          beforeRequest: () => titles.beforeRequest(session),
          warn: settings.onWarning,
          files: { put: (bytes) => core.blobs.put(session.id, bytes), get: (ref) => core.blobs.get(ref) },
        }),
      tenant: (id) => viewOf(core.forTenant(id)),
      watchInterrupted: (handler, options) => new Watcher(core, handler, options),
      drain: (options) => drain(core, options),
      close,
      [Symbol.asyncDispose]: close,
    }
  }
  return viewOf(root)
}

/** Opens a store: by default `TURNLOG_STORE`, then `~/.turnlog/sessions`. Nothing is created until an event is stored. */
export async function open(location?: StoreLocation, options: OpenOptions = {}): Promise<Turnlog> {
  const parsed = parseLocation(location)
  const settings = settingsFrom(
    parsed.kind === 'postgres' ? { ...options, schema: options.schema ?? parsed.schema } : options,
  )
  const telemetryPlan = await planTelemetry(settings.telemetry, settings.onWarning)
  const backend = withDefaults(await backendAt(parsed, settings))
  const log = assemble(
    new StoreCore(new Engine(backend, { openFile: openLogFile, finishIntents }, settings)),
    settings,
    telemetryPlan,
  )
  // A failure here comes again at the first search, which reports it.
  if (settings.openAt === 'startup') log.query.updateIndex().catch(() => {})
  return log
}
