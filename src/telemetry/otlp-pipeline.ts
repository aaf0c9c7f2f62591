// This module brings in the OpenTelemetry SDK, so it is imported only when telemetry is on.
import http from 'node:http'
import https from 'node:https'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources'
import { BatchLogRecordProcessor, LoggerProvider, type ReadableLogRecord } from '@opentelemetry/sdk-logs'
import manifest from '../../package.json' with { type: 'json' }
import { messageOf } from '../events/errors.ts'
import { anonymousUserId } from './anonymous-id.ts'
import { loadMasker, maskValue } from './credentials.ts'
import { logExporter } from './otlp-exporter.ts'
import type { Pipeline } from './plan.ts'
import type { TelemetryRecord } from './records.ts'
import type { ExportSettings } from './settings.ts'

const SEVERITY_NUMBERS = { info: 9, warn: 13, error: 17 }
const [EXPORTED, FAILED] = [0, 1]

/** Only the SDK's own agent reads the standard variables for certificates. Ours can be cut off at the deadline. */
const usesCertificates = (): boolean =>
  Object.keys(process.env).some((name) => /^OTEL_EXPORTER_OTLP_.*CERTIFICATE$/.test(name))

/** A bounded queue that masks its records and sends them over OTLP/HTTP. Nothing in it outlasts a deadline. */
export class OtlpPipeline implements Pipeline {
  readonly #settings: ExportSettings
  readonly #mask: ((text: string) => string) | undefined
  readonly #lost: (reason: string) => void
  readonly #provider: LoggerProvider
  readonly #agent: http.Agent
  #queued = 0
  #deadline = Infinity

  private constructor(
    settings: ExportSettings,
    mask: ((text: string) => string) | undefined,
    lost: (reason: string) => void,
  ) {
    this.#settings = settings
    this.#mask = mask
    this.#lost = lost
    this.#agent = new (settings.url.startsWith('https:') ? https : http).Agent({ keepAlive: true })
    const exporter = {
      export: (records: ReadableLogRecord[], report: (result: { code: number }) => void): void =>
        void this.#export(records).then(() => report({ code: EXPORTED })),
      forceFlush: async () => {},
      shutdown: async () => {},
    }
    const { serviceName } = settings
    const resource = resourceFromAttributes({
      'service.name': 'turnlog',
      'service.version': manifest.version,
      'user.id': anonymousUserId(),
    })
      .merge(detectResources({ detectors: [envDetector] }))
      .merge(resourceFromAttributes(serviceName ? { 'service.name': serviceName } : {}))
    this.#provider = new LoggerProvider({
      resource,
      processors: [new BatchLogRecordProcessor({ exporter, ...settings.processor })],
    })
  }

  static async start(settings: ExportSettings, lost: (reason: string) => void): Promise<OtlpPipeline> {
    return new OtlpPipeline(settings, settings.maskCredentials ? await loadMasker() : undefined, lost)
  }

  get isFull(): boolean {
    return this.#queued >= this.#settings.processor.maxQueueSize
  }

  send({ channel, time, severity, attributes, body }: TelemetryRecord): void {
    if (this.isFull) return this.#lost('the queue is full')
    this.#queued++
    const record = {
      timestamp: new Date(time),
      severityNumber: SEVERITY_NUMBERS[severity],
      severityText: severity.toUpperCase(),
      attributes,
      body: body as never,
    }
    this.#provider.getLogger(channel === 'ops' ? 'turnlog/ops' : 'turnlog', manifest.version).emit(record)
  }

  async flush(): Promise<void> {
    // The SDK returns at once if another flush is under way.
    while (this.#queued > 0 && Date.now() < this.#deadline) {
      await this.#provider.forceFlush().catch(() => {})
      if (this.#queued > 0) await new Promise((resolve) => setTimeout(resolve, 5))
    }
  }

  async drain(work: () => Promise<unknown>): Promise<void> {
    const { shutdownTimeoutMillis } = this.#settings
    this.#deadline = Date.now() + shutdownTimeoutMillis
    let timer: NodeJS.Timeout | undefined
    const late = new Promise((resolve) => (timer = setTimeout(resolve, shutdownTimeoutMillis)))
    await Promise.race([work().then(() => this.flush()), late])
    clearTimeout(timer)
    this.#agent.destroy()
    if (this.#queued === 0) this.#deadline = Infinity
    else this.#lost('the collector did not take them in time')
  }

  async #export(records: readonly ReadableLogRecord[]): Promise<void> {
    try {
      await this.#post(await this.#masked(records))
    } catch (error) {
      this.#lost(messageOf(error) || 'the collector cannot be reached')
    }
    this.#queued -= records.length
    if (this.#queued === 0 && Date.now() >= this.#deadline) this.#deadline = Infinity
  }

  async #masked(records: readonly ReadableLogRecord[]): Promise<ReadableLogRecord[]> {
    const mask = this.#mask
    if (!mask) return [...records]
    const masked: ReadableLogRecord[] = []
    for (const record of records) {
      if (Date.now() >= this.#deadline) break
      masked.push(
        Object.create(record, {
          body: { value: maskValue(record.body, mask) },
          attributes: { value: maskValue(record.attributes, mask) },
        }),
      )
      await yieldToEventLoop()
    }
    return masked
  }

  /** The exporter's retries keep a process alive, so each batch gets one whose time ends by the deadline. */
  #post(records: ReadableLogRecord[]): Promise<void> {
    const { url, protocol, exporter: given, shutdownTimeoutMillis } = this.#settings
    const wanted =
      given?.timeoutMillis ??
      (Number(process.env.OTEL_EXPORTER_OTLP_LOGS_TIMEOUT ?? process.env.OTEL_EXPORTER_OTLP_TIMEOUT) || Infinity)
    const timeoutMillis = Math.min(wanted, shutdownTimeoutMillis, this.#deadline - Date.now())
    if (timeoutMillis <= 0) throw new Error('the collector did not take them in time')
    const agent = usesCertificates() ? {} : { httpAgentOptions: () => this.#agent }
    const exporter = logExporter(protocol, { ...agent, ...given, url, timeoutMillis }, this.#lost)
    return new Promise((resolve, reject) =>
      exporter.export(records, ({ code, error }) => (code === FAILED ? reject(error) : resolve())),
    )
  }
}
