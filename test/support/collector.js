import { once } from 'node:events'
import { createServer } from 'node:http'
import { buffer, json } from 'node:stream/consumers'
import { onTestFinished, vi } from 'vitest'
import { scratch } from './stores.js'

function decode({ stringValue, intValue, doubleValue, boolValue, arrayValue, kvlistValue } = {}) {
  if (kvlistValue) return Object.fromEntries(kvlistValue.values.map(({ key, value }) => [key, decode(value)]))
  return (
    arrayValue?.values.map(decode) ??
    stringValue ??
    doubleValue ??
    boolValue ??
    (intValue === undefined ? null : Number(intValue))
  )
}
const fieldsOf = (values) => decode({ kvlistValue: { values } })

/** An OTLP/HTTP collector on loopback. With `answers: false`, it takes requests and never answers. It decodes only JSON. */
export async function startCollector({ answers = true, reply = '{}' } = {}) {
  // The anonymous id is kept in the home folder.
  vi.stubEnv('HOME', scratch())
  const collector = { records: [], protobuf: [], connections: 0 }
  const server = createServer(async (request, response) => {
    const isProtobuf = request.headers['content-type'] === 'application/x-protobuf'
    if (isProtobuf) collector.protobuf.push(await buffer(request))
    for (const { resource, scopeLogs } of isProtobuf ? [] : (await json(request)).resourceLogs) {
      for (const { scope, logRecords } of scopeLogs) {
        const common = {
          scope: scope.name,
          resource: fieldsOf(resource.attributes),
          path: request.url,
          headers: request.headers,
        }
        for (const each of logRecords)
          collector.records.push({
            ...common,
            ...fieldsOf(each.attributes),
            time: Number(BigInt(each.timeUnixNano) / 1_000_000n),
            severity: each.severityText,
            body: decode(each.body),
          })
      }
    }
    if (answers) response.end(reply)
  })
  await once(server.on('connection', () => collector.connections++).listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => (vi.unstubAllEnvs(), server.closeAllConnections(), void server.close()))
  const origin = `http://127.0.0.1:${server.address().port}`
  return Object.assign(collector, {
    origin,
    exporter: { url: `${origin}/v1/logs` },
    seqs: () => collector.records.flatMap((record) => record['event.seq'] ?? []),
  })
}
