import { isShown } from '../projections/unit.ts'
import { DEFAULT_STORE, parseLocation } from '../location.ts'
import { settingsFrom } from '../options.ts'
import { type Sourced, telemetryMode, telemetryUrl } from '../telemetry/settings.ts'
import { printJson, printTable } from './output.ts'
import { type CommonFlags, withLocation } from './store.ts'

const SETTINGS_OF = {
  sessions: ['lockWaitMs', 'preparedSessionCacheSize'],
  sessionPersistence: ['packChunks', 'writeBatchMaxDelayMs'],
  sessionProjectionCache: ['writeEveryEvents', 'writeIntervalMs'],
  sessionTitle: ['fallbackMaxWords', 'fallbackMaxBytes', 'maxTitleBytes'],
  sessionQuery: ['openAt', 'defaultLimit', 'maxLimit', 'snippetChars', 'readWindowMax', 'persistedInspectConcurrency'],
} as const
const SETTINGS_OF_BACKEND = {
  folder: ['compression'],
  sqlite: ['journalMode', 'busyTimeoutMs'],
  postgres: ['leaseMs', 'reconnectMs', 'queryTimeoutMs'],
  custom: [],
} as const

/** What a program that calls `open()` with no options gets in this environment. */
export function config(flags: CommonFlags): Promise<void> {
  const mode = telemetryMode({})
  const url = telemetryUrl({})
  return withLocation(flags, async (log) => {
    const { kind } = parseLocation(flags.store)
    const source =
      flags.store !== undefined ? '--store' : process.env.TURNLOG_STORE ? 'TURNLOG_STORE' : `default (${DEFAULT_STORE})`
    const defaults = settingsFrom({})
    const entries: Record<string, Sourced<unknown>> = {
      store: { value: log.location, source },
      'store.backend': { value: kind, source },
    }
    for (const [service, keys] of Object.entries({ store: SETTINGS_OF_BACKEND[kind], ...SETTINGS_OF })) {
      for (const key of keys) entries[`${service}.${key}`] = { value: defaults[key], source: 'default' }
    }
    entries['sessionProjections.units'] = {
      value: log.projections.registry.units.filter(isShown).map(({ key }) => key),
      source: 'default',
    }
    entries['sessionTelemetry.mode'] = mode
    // A collector's URL may carry a password or a token.
    entries['sessionTelemetry.url'] = url
      ? { ...url, value: url.value.replace(/\/\/[^/]*@/, '//').replace(/\?.*/s, '') }
      : { value: null, source: 'default' }
    if (flags.json) printJson(entries)
    else
      printTable(
        ['SETTING', 'VALUE', 'FROM'],
        Object.entries(entries).map(([name, each]) => [name, String(each.value ?? 'none'), each.source]),
      )
  })
}
