import { quote } from '../events/errors.ts'
import { isUint } from '../events/json.ts'

const MODES = ['FULL', 'FEEDBACK_ONLY', 'DISABLED'] as const
export type TelemetryMode = (typeof MODES)[number]

const PROTOCOLS = ['http/json', 'http/protobuf'] as const
export type Protocol = (typeof PROTOCOLS)[number]

export interface TelemetryOptions {
  /** Default: `TURNLOG_TELEMETRY_MODE`, then `'DISABLED'`. */
  readonly mode?: TelemetryMode
  /** For the OTLP/HTTP log exporter. The standard `OTEL_EXPORTER_OTLP_*` variables work too. There is no default URL. */
  readonly exporter?: {
    readonly url?: string
    /** Default: `OTEL_EXPORTER_OTLP_PROTOCOL`, then `'http/json'`. */
    readonly protocol?: Protocol
    readonly headers?: Record<string, string>
    readonly timeoutMillis?: number
  }
  /** For the SDK's batch processor. */
  readonly processor?: {
    readonly maxQueueSize?: number
    readonly maxExportBatchSize?: number
    readonly scheduledDelayMillis?: number
  }
  /** The longest that closing or exiting waits for the collector. Default: 3000. */
  readonly shutdownTimeoutMillis?: number
  /** Default: `OTEL_SERVICE_NAME`, then `'turnlog'`. */
  readonly serviceName?: string
  /** Default: true. */
  readonly maskCredentials?: boolean
}

export interface Sourced<Value> {
  readonly value: Value
  readonly source: string
}

const variable = (name: string): Sourced<string> | undefined =>
  process.env[name] ? { value: process.env[name], source: name } : undefined

export function telemetryMode({ mode }: TelemetryOptions): Sourced<TelemetryMode> {
  if (variable('TURNLOG_TELEMETRY_DISABLED')) return { value: 'DISABLED', source: 'TURNLOG_TELEMETRY_DISABLED' }
  const asked = mode === undefined ? variable('TURNLOG_TELEMETRY_MODE') : { value: mode, source: 'the option' }
  if (!asked) return { value: 'DISABLED', source: 'default' }
  if (!MODES.includes(asked.value as TelemetryMode)) {
    throw new TypeError(
      `the telemetry mode from ${asked.source} must be one of ${MODES.join(', ')}, not ${quote(asked.value)}`,
    )
  }
  return variable('OTEL_SDK_DISABLED')?.value.toLowerCase() === 'true'
    ? { value: 'DISABLED', source: 'OTEL_SDK_DISABLED' }
    : (asked as Sourced<TelemetryMode>)
}

export function telemetryUrl({ exporter }: TelemetryOptions): Sourced<string> | undefined {
  if (exporter?.url !== undefined) return { value: exporter.url, source: 'the option' }
  const base = variable('OTEL_EXPORTER_OTLP_ENDPOINT')
  return (
    variable('OTEL_EXPORTER_OTLP_LOGS_ENDPOINT') ??
    (base && { ...base, value: `${base.value.replace(/\/$/, '')}/v1/logs` })
  )
}

export interface ExportSettings extends Pick<TelemetryOptions, 'exporter' | 'serviceName'> {
  readonly url: string
  readonly protocol: Protocol
  readonly processor: Required<NonNullable<TelemetryOptions['processor']>>
  readonly shutdownTimeoutMillis: number
  readonly maskCredentials: boolean
}

function positive(name: string, given: number | undefined, variableName: string, fallback: number): number {
  const value = given ?? Number(variable(variableName)?.value ?? fallback)
  if (isUint(value) && value > 0 && value < 2 ** 31) return value
  throw new TypeError(`telemetry's ${given === undefined ? variableName : name} must be a whole number above 0`)
}

function protocolOf({ exporter }: TelemetryOptions): Protocol {
  const { value, source } = exporter?.protocol
    ? { value: exporter.protocol, source: 'exporter.protocol' }
    : (variable('OTEL_EXPORTER_OTLP_LOGS_PROTOCOL') ??
      variable('OTEL_EXPORTER_OTLP_PROTOCOL') ?? { value: 'http/json', source: 'default' })
  const protocol = PROTOCOLS.find((each) => each === value)
  if (protocol) return protocol
  throw new TypeError(
    `telemetry speaks ${PROTOCOLS.join(' or ')}, usually to port 4318, but ${source} is ${quote(value)}`,
  )
}

export function exportSettings(options: TelemetryOptions): ExportSettings {
  const url = telemetryUrl(options)?.value ?? ''
  if (!URL.canParse(url) || !/^https?:$/.test(new URL(url).protocol)) {
    throw new TypeError('telemetry needs an http or https URL, in exporter.url or OTEL_EXPORTER_OTLP_ENDPOINT')
  }
  const { maxQueueSize, maxExportBatchSize, scheduledDelayMillis } = options.processor ?? {}
  return {
    ...options,
    url,
    protocol: protocolOf(options),
    processor: {
      maxQueueSize: positive('maxQueueSize', maxQueueSize, 'OTEL_BLRP_MAX_QUEUE_SIZE', 8192),
      maxExportBatchSize: positive('maxExportBatchSize', maxExportBatchSize, 'OTEL_BLRP_MAX_EXPORT_BATCH_SIZE', 256),
      scheduledDelayMillis: positive('scheduledDelayMillis', scheduledDelayMillis, 'OTEL_BLRP_SCHEDULE_DELAY', 1000),
    },
    shutdownTimeoutMillis: positive('shutdownTimeoutMillis', options.shutdownTimeoutMillis ?? 3000, '', 0),
    maskCredentials: options.maskCredentials !== false,
  }
}
