import { codeOf } from '../events/errors.ts'
import type { Warn } from '../store/warnings.ts'
import type { TelemetryRecord } from './records.ts'
import { exportSettings, type TelemetryMode, telemetryMode, type TelemetryOptions } from './settings.ts'

export interface Pipeline {
  readonly isFull: boolean
  /** Never waits. */
  send(record: TelemetryRecord): void
  flush(): Promise<void>
  /** Waits for the work and then for the queue, until the shutdown deadline at most. */
  drain(work: () => Promise<unknown>): Promise<void>
}

export interface TelemetryPlan {
  readonly mode: TelemetryMode
  readonly pipeline?: Pipeline
  readonly warn: (reason: string) => void
}

const ADVICE =
  'telemetry needs OpenTelemetry 2.12 or later: npm install @opentelemetry/api @opentelemetry/resources ' +
  '@opentelemetry/sdk-logs @opentelemetry/exporter-logs-otlp-http'

/** The manifest allows any version, because a range would keep turnlog out of every application that has another. */
async function loadSdk(): Promise<typeof import('./otlp-pipeline.ts')> {
  const { defaultResource } = await import('@opentelemetry/resources')
  const version = String(defaultResource?.().attributes['telemetry.sdk.version'] ?? 1)
  if (version.localeCompare('2.12', 'en', { numeric: true }) < 0) throw new Error(`${ADVICE} (found ${version})`)
  return import('./otlp-pipeline.ts')
}

/** Checks the options and loads the SDK if they ask for it. It comes before the store is opened. */
export async function planTelemetry(options: TelemetryOptions, onWarning: Warn): Promise<TelemetryPlan> {
  const mode = telemetryMode(options).value
  const reported = new Set<string>()
  const warn = (reason: string): void => {
    if (reported.size < 20 && !reported.has(reason))
      onWarning({ code: 'TURNLOG_TELEMETRY_LOST', message: `telemetry records were not sent: ${reason}` })
    if (reported.size < 20) reported.add(reason)
  }
  if (mode === 'DISABLED') return { mode, warn }
  const settings = exportSettings(options)
  const { OtlpPipeline } = await loadSdk().catch((cause: unknown) => {
    throw codeOf(cause) === 'ERR_MODULE_NOT_FOUND' ? new Error(ADVICE, { cause }) : cause
  })
  return { mode, warn, pipeline: await OtlpPipeline.start(settings, warn) }
}
