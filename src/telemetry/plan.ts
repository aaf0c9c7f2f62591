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
  const { OtlpPipeline } = await import('./otlp-pipeline.ts')
  return { mode, warn, pipeline: await OtlpPipeline.start(settings, warn) }
}
