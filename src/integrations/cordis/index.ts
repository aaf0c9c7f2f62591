// turnlog as Cordis services, in place of dsh's session packages.
import './version.ts'
import { isDeepStrictEqual } from 'node:util'
import type { Context } from '@deepseek-ai/cordis'
import type { SessionEvent } from '../../events/event.ts'
import type { StoreLocation } from '../../location.ts'
import { open, type Turnlog } from '../../open.ts'
import type { OpenOptions } from '../../options.ts'
import type { SessionToolOptions } from '../../query/tools.ts'
import type { Session } from '../../session/session.ts'
import type { TelemetryRecord } from '../../telemetry/records.ts'
import { joinWaterfalls } from './checkpoint-policy.ts'
import { addModelTitles, addTools, type ModelTitlesConfig } from './model-features.ts'
import {
  providePersistence,
  provideProjectionCache,
  provideProjections,
  provideQuery,
  provideTelemetry,
  provideTitles,
} from './services.ts'
import { provideSessions } from './sessions.ts'

declare module '@deepseek-ai/cordis' {
  interface Context {
    sessions: Turnlog['sessions']
    sessionPersistence: Turnlog['persistence']
    sessionProjections: Turnlog['projections']
    sessionProjectionCache: Pick<Turnlog['projections'], 'cachedSnapshot' | 'coldSnapshot' | 'write'>
    sessionTitle: Turnlog['titles']
    sessionQuery: Turnlog['query']
    sessionTelemetry: Turnlog['telemetry']
  }
  interface Events {
    'session/created'(session: Session): void
    'session/event'(session: Session, event: SessionEvent): void
    'session/flush'(session: Session): Promise<void> | void
    'session/disposed'(session: Session): void
    'session-telemetry/record'(record: TelemetryRecord, next: () => TelemetryRecord): TelemetryRecord
  }
}

export interface StoreConfig extends OpenOptions {
  readonly store?: StoreLocation
}

export interface Config extends StoreConfig {
  /** Ask `ctx.llm` for titles. Off unless given, because it costs requests. */
  readonly modelTitles?: boolean | ModelTitlesConfig
  /** Put the five session tools on `ctx.tools`. */
  readonly tools?: boolean | SessionToolOptions
}

export interface Plugin<PluginConfig> {
  readonly name: string
  apply(ctx: Context, config?: PluginConfig): Promise<void>
}

function openStore(ctx: Context, { store, ...options }: StoreConfig): Promise<Turnlog> {
  const logger = ctx.logger('turnlog')
  return open(store, { onWarning: ({ message }) => logger.warn('%s', message), ...options })
}

/** The store that the plugins which are mounted alone share, in each application. */
const shared = new WeakMap<Context, { readonly log: Promise<Turnlog>; readonly config: StoreConfig; users: number }>()

async function sharedStore(ctx: Context, config: StoreConfig): Promise<Turnlog> {
  const { root } = ctx
  const mounted = shared.get(root) ?? { log: openStore(ctx, config), config, users: 0 }
  const clash = Object.entries(config).find(
    ([key, value]) => !isDeepStrictEqual(value, mounted.config[key as keyof StoreConfig]),
  )
  if (clash)
    throw new TypeError(`the turnlog plugins share one store, so give ${clash[0]} to the first that is mounted`)
  shared.set(root, mounted)
  mounted.users++
  const leave = async (): Promise<void> => {
    if (--mounted.users > 0) return
    shared.delete(root)
    await mounted.log.then(
      (log) => log.close(),
      () => {},
    )
  }
  ctx.effect(() => leave)
  return mounted.log
}

const alone = (name: string, mount: (ctx: Context, log: Turnlog) => void): Plugin<StoreConfig> => ({
  name: `turnlog-${name}`,
  apply: async (ctx, config = {}) => mount(ctx, await sharedStore(ctx, config)),
})

export const sessions = alone('sessions', provideSessions)
export const sessionPersistence = alone('persistence', providePersistence)
export const sessionProjections = alone('projections', provideProjections)
export const sessionProjectionCache = alone('projection-cache', provideProjectionCache)
export const sessionTitle = alone('title', provideTitles)
export const sessionQuery = alone('query', provideQuery)
export const sessionTelemetry = alone('telemetry', provideTelemetry)
export const checkpointPolicy = alone('checkpoint-policy', joinWaterfalls)

const EVERYTHING = [
  provideTelemetry,
  provideSessions,
  providePersistence,
  provideProjections,
  provideProjectionCache,
  provideTitles,
  provideQuery,
  joinWaterfalls,
]

/** Every service, and the checkpoint policy, on a store of its own. */
const turnlog: Plugin<Config> = {
  name: 'turnlog',
  async apply(ctx, { modelTitles, tools, ...config } = {}) {
    const log = await openStore(ctx, config)
    ctx.effect(() => log.close)
    for (const mount of EVERYTHING) mount(ctx, log)
    if (modelTitles) addModelTitles(ctx, log, modelTitles === true ? {} : modelTitles)
    if (tools) addTools(ctx, log, tools === true ? {} : tools)
  },
}

export default turnlog
