import type { Compression } from './backends/jsonl/encodings.ts'
import type { FileSystem } from './backends/jsonl/file-system.ts'
import { quote } from './events/errors.ts'
import { isObject, isUint } from './events/json.ts'
import { queryError } from './query/errors.ts'
import { emitProcessWarning, type Warn } from './store/warnings.ts'
import type { TelemetryOptions } from './telemetry/settings.ts'
import { MOST_FALLBACK_BYTES } from './projections/title-unit.ts'

export interface OpenOptions {
  /** For new logs; an existing log keeps the encoding it has. Default: `'zstd'`. */
  readonly compression?: Compression
  /** Store each run of streamed deltas as one row. Default: true. */
  readonly packChunks?: boolean
  /** The longest that an event waits for others to be written with it, if nobody flushes. Default: 200. */
  readonly writeBatchMaxDelayMs?: number
  /** How many released sessions keep their messages in memory, ready for the next `acquire`. Default: 5. */
  readonly preparedSessionCacheSize?: number
  /** How long a writer waits for a session that another process owns. Default: 250. */
  readonly lockWaitMs?: number
  /** The projection cache is written at each turn's end, and after this many events in between. Default: 10,000. */
  readonly writeEveryEvents?: number
  /** And this long after an event that it does not cover. Default: 5000. */
  readonly writeIntervalMs?: number
  /** The words of the first prompt that stand as the title. Default: 5. */
  readonly fallbackMaxWords?: number
  /** Default: 40. */
  readonly fallbackMaxBytes?: number
  /** Default: 80. */
  readonly maxTitleBytes?: number
  /** When the search index is brought up to date first. `'never'` turns search off. Default: `'first-search'`. */
  readonly openAt?: 'startup' | 'first-search' | 'never'
  /** Results on a page of a search. Default: 20. */
  readonly defaultLimit?: number
  /** Default: 100. */
  readonly maxLimit?: number
  /** Default: 240. */
  readonly snippetChars?: number
  /** The most neighbours on each side that `readEvent` gives. Default: 50. */
  readonly readWindowMax?: number
  /** How many logs `readTitleSnapshots` reads at once. Default: 4. */
  readonly persistedInspectConcurrency?: number
  /** SQLite's journal. Default: `'wal'`. */
  readonly journalMode?: 'wal' | 'delete' | 'truncate' | 'persist'
  /** How long a SQLite call waits for another process's transaction. Default: 30,000. */
  readonly busyTimeoutMs?: number
  /** The PostgreSQL schema; `?schema=` in the URL does the same. Default: `'turnlog'`. */
  readonly schema?: string
  /** How long a PostgreSQL session stays owned after its process was last heard from. Default: 5000. */
  readonly leaseMs?: number
  /** How long a call goes on trying after it loses PostgreSQL. Default: 10,000. */
  readonly reconnectMs?: number
  /** How long a PostgreSQL statement may go unanswered before it is sent again on a new connection. Default: 5000. */
  readonly queryTimeoutMs?: number
  /** Off unless a mode is set. */
  readonly telemetry?: TelemetryOptions
  /** Gets the warnings about torn tails, unlisted logs and failures in the background. Default: `process.emitWarning`. */
  readonly onWarning?: Warn
  /** Stands in for the calls that change a log file, so that tests can make them fail. */
  readonly fileSystem?: FileSystem
}

export type Settings = Required<Omit<OpenOptions, 'fileSystem'>> & Pick<OpenOptions, 'fileSystem'>

type Rule<T> = readonly [fallback: T, isValid: (value: unknown) => boolean, expected: string]

const LONGEST_TIMER_MS = 2 ** 31 - 1
const milliseconds = (fallback: number): Rule<number> => [
  fallback,
  (value) => isUint(value) && value <= LONGEST_TIMER_MS,
  `a whole number of milliseconds, at most ${LONGEST_TIMER_MS}`,
]

const count = (fallback: number, most = Number.MAX_SAFE_INTEGER): Rule<number> => [
  fallback,
  (value) => isUint(value) && value > 0 && value <= most,
  `a whole number from 1${most < Number.MAX_SAFE_INTEGER ? ` to ${most}` : ''}`,
]

const QUERY_RULES = {
  openAt: [
    'first-search',
    (value) => value === 'startup' || value === 'first-search' || value === 'never',
    `'startup', 'first-search' or 'never'`,
  ],
  defaultLimit: count(20),
  maxLimit: count(100),
  snippetChars: count(240),
  readWindowMax: [50, isUint, 'a whole number'],
  persistedInspectConcurrency: count(4),
} satisfies Record<string, Rule<number | 'first-search'>>

const refusal = (key: string, message: string): Error =>
  key in QUERY_RULES ? queryError('INVALID_CONFIG', message) : new TypeError(message)

const RULES: { readonly [Key in keyof Settings]-?: Rule<Settings[Key]> } = {
  compression: ['zstd', (value) => value === 'zstd' || value === 'none', `'zstd' or 'none'`],
  packChunks: [true, (value) => typeof value === 'boolean', 'true or false'],
  writeBatchMaxDelayMs: milliseconds(200),
  preparedSessionCacheSize: [5, isUint, 'a whole number'],
  lockWaitMs: milliseconds(250),
  writeEveryEvents: count(10_000),
  writeIntervalMs: milliseconds(5000),
  fallbackMaxWords: count(5),
  fallbackMaxBytes: count(40, MOST_FALLBACK_BYTES),
  maxTitleBytes: count(80),
  ...QUERY_RULES,
  journalMode: [
    'wal',
    (value) => ['wal', 'delete', 'truncate', 'persist'].includes(value as string),
    `'wal', 'delete', 'truncate' or 'persist'`,
  ],
  busyTimeoutMs: milliseconds(30_000),
  schema: [
    'turnlog',
    (value) => typeof value === 'string' && /^[A-Za-z_][\w-]{0,62}$/.test(value),
    'a name of letters, digits, _ and -',
  ],
  leaseMs: count(5000, LONGEST_TIMER_MS),
  reconnectMs: milliseconds(10_000),
  queryTimeoutMs: count(5000, LONGEST_TIMER_MS),
  telemetry: [{}, isObject, 'an object'],
  onWarning: [emitProcessWarning, (value) => typeof value === 'function', 'a function'],
  fileSystem: [undefined, isObject, 'an object'],
}

export function settingsFrom(options: OpenOptions): Settings {
  const unknown = Object.keys(options).find((key) => !Object.hasOwn(RULES, key))
  if (unknown)
    throw new TypeError(`there is no option ${quote(unknown)}; the options are ${Object.keys(RULES).join(', ')}`)
  const entries = Object.entries(RULES).map(([key, [fallback, isValid, expected]]) => {
    const value = options[key as keyof OpenOptions]
    if (value !== undefined && !isValid(value)) throw refusal(key, `${key} must be ${expected}, not ${quote(value)}`)
    return [key, value ?? fallback]
  })
  const settings = Object.fromEntries(entries) as { -readonly [Key in keyof Settings]: Settings[Key] }
  for (const [lesser, greater] of [
    ['fallbackMaxBytes', 'maxTitleBytes'],
    ['defaultLimit', 'maxLimit'],
  ] as const) {
    if ((options[lesser] ?? 0) > settings[greater]) throw refusal(lesser, `${lesser} must not be more than ${greater}`)
    settings[lesser] = Math.min(settings[lesser], settings[greater])
  }
  return settings
}
