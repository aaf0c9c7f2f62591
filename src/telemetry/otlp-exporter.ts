// The SDK's own exporters are these same parts, but tell only its diagnostic log of records that a collector rejects.
import { OTLPExporterBase, type OTLPExporterNodeConfigBase } from '@opentelemetry/otlp-exporter-base'
import { convertLegacyHttpOptions, createOtlpHttpExportDelegate } from '@opentelemetry/otlp-exporter-base/node-http'
import { JsonLogsSerializer, LogsExporterMetricsHelper, ProtobufLogsSerializer } from '@opentelemetry/otlp-transformer'
import type { ReadableLogRecord } from '@opentelemetry/sdk-logs'
import { quote } from '../events/errors.ts'
import type { Protocol } from './settings.ts'

const ENCODINGS = {
  'http/json': { contentType: 'application/json', serializer: JsonLogsSerializer },
  'http/protobuf': { contentType: 'application/x-protobuf', serializer: ProtobufLogsSerializer },
}

export function logExporter(
  protocol: Protocol,
  config: OTLPExporterNodeConfigBase,
  onRejected: (reason: string) => void,
): OTLPExporterBase<ReadableLogRecord[]> {
  const { contentType, serializer } = ENCODINGS[protocol]
  const reporting: typeof serializer = {
    serializeRequest: (records) => serializer.serializeRequest(records),
    deserializeResponse(bytes) {
      const response = serializer.deserializeResponse(bytes)
      const { rejectedLogRecords = 0, errorMessage = 'no reason was given' } = response.partialSuccess ?? {}
      // In JSON, the count is a string.
      if (Number(rejectedLogRecords) > 0) onRejected(`the collector rejected some: ${quote(errorMessage)}`)
      return response
    },
  }
  const options = convertLegacyHttpOptions(config, 'LOGS', 'v1/logs', { 'Content-Type': contentType })
  return new OTLPExporterBase(
    createOtlpHttpExportDelegate(options, reporting, 'otlp_http_log_exporter', LogsExporterMetricsHelper, undefined),
  )
}
