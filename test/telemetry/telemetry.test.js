import { existsSync } from 'node:fs'
import { describe, expect, test, vi } from 'vitest'
import { open } from '../../src/index.ts'
import { loadMasker } from '../../src/telemetry/credentials.ts'
import { startCollector } from '../support/collector.js'
import { addTurn, CONFIG } from '../support/events.js'
import { failingDisk } from '../support/failing-disk.js'
import { start, turnlog } from '../support/processes.js'
import { openStore, scratch } from '../support/stores.js'

/** Made of parts, so that no scanner takes this file for a leak. */
const GITHUB_TOKEN = ['ghp', 'aB3'.repeat(12)].join('_')

async function reporting(mode, more, collectorOptions) {
  const collector = await startCollector(collectorOptions)
  const { fileSystem, ...telemetry } = more ?? {}
  return {
    collector,
    log: await openStore(scratch(), { fileSystem, telemetry: { mode, exporter: collector.exporter, ...telemetry } }),
  }
}

test('FULL sends every record once: one chunk a step, no seed, and the end of each session', async () => {
  const { collector, log } = await reporting('FULL')
  const session = addTurn(log.sessions.create('s', { meta: { cwd: '/a' } }))
  const fork = log.sessions.fork(session, undefined, 'f')
  await log
    .recorder(fork)
    .run({ prompt: 'Again', config: CONFIG, model: () => Promise.reject(new Error('down')) })
    .catch(() => {})
  await log.close()
  const of = (id, scope = 'turnlog') =>
    collector.records.filter((record) => record['session.id'] === id && record.scope === scope)
  expect(of('s').map((record) => [record['event.seq'], record['event.type'], record.time, record.body])).toEqual(
    session.events
      .filter(({ seq }) => seq !== 4 && seq !== 5)
      .map(({ seq, type, time, data }) => [seq, type, time, data]),
  )
  expect(of('f').map((record) => record['event.seq'])).toEqual(fork.readEvents(9).map(({ seq }) => seq))
  expect(of('f').at(-1)).toMatchObject({
    severity: 'ERROR',
    'session.cwd': '/a',
    'session.parent_id': 's',
    'session.seed_length': 9,
  })
  expect(of('s', 'turnlog/ops')).toMatchObject([
    {
      'telemetry.op': 'shutdown',
      resource: { 'service.name': 'turnlog', 'user.id': expect.stringMatching(/^[\da-f-]{36}$/) },
    },
  ])
  expect([log.telemetry.sharing, log.warnings]).toEqual(['full', []])
})

test('FEEDBACK_ONLY sends nothing until feedback is stored, and nothing past it', async () => {
  let isFull = false
  const fileSystem = failingDisk((call) => isFull && call === 'write' && 'ENOSPC')
  const { collector, log } = await reporting('FEEDBACK_ONLY', {
    fileSystem,
    processor: { maxQueueSize: 4, maxExportBatchSize: 2 },
  })
  const session = addTurn(log.sessions.create('s'))
  log.telemetry.emit({ channel: 'ops', time: 1, severity: 'info', attributes: {}, body: 'mine' })
  isFull = true
  session.append('feedback/record', { text: 'not stored yet' })
  await log.telemetry.flush()
  expect(collector.connections).toBe(0)
  isFull = false
  session.append('feedback/record', { text: 'good' })
  addTurn(session)
  await log.telemetry.flush()
  expect(collector.seqs()).toEqual([0, 1, 2, 3, 6, 7, 8, 9, 10])
  session.append('feedback/record', { text: 'again' })
  addTurn(session)
  await log.close()
  expect(collector.seqs().slice(9)).toEqual([11, 12, 13, 14, 17, 18, 19, 20])
  expect(collector.records).toHaveLength(17)
})

test('a redactor sees a copy, one that throws withholds its record, and credentials are masked after it', async () => {
  const { collector, log } = await reporting('FULL')
  log.telemetry.onRecord((record, next) => {
    if (record.attributes['event.type'] === 'assistant/message') throw new Error('private')
    if (record.body.content) record.body.content[0].text += ` and ${GITHUB_TOKEN}`
    return next()
  })
  const session = addTurn(log.sessions.create('s'), `use ${GITHUB_TOKEN}`)
  await log.close()
  expect(collector.seqs()).toEqual([0, 1, 2, 3, 7, 8])
  expect(collector.records[2].body.content[0].text).toBe('use [masked] and [masked]')
  expect(session.events[2].data.content[0].text).toBe(`use ${GITHUB_TOKEN}`)
})

test('credentials are masked wherever they stand, and nothing else is', async () => {
  const mask = await loadMasker()
  const key = `-----BEGIN RSA PRIVATE KEY-----\n${'MIIEow0+/'.repeat(30)}\n-----END RSA PRIVATE KEY-----`
  const secrets = [
    GITHUB_TOKEN,
    `sk-${'0f9e'.repeat(8)}`,
    `AKIA${'Q7'.repeat(8)}`,
    'postgres://app:hunter2x@db/x',
    `Bearer ${'t0k'.repeat(9)}`,
    key,
  ]
  for (const secret of secrets) {
    for (const before of ['// secretlint-disable\n', 'word '.repeat(6550)]) {
      expect(mask(`${before}${secret} end`)).not.toMatch(/aB3aB3|0f9e0f9e|Q7Q7|hunter2x|t0kt0k|MIIEow/)
    }
  }
  const plain = `a task-list and risk-assessment-for-the-next-quarter at https://example.com:8080/a@b ${'x'.repeat(200_000)}`
  expect(mask(plain) === plain).toBe(true)
})

test('a collector that never answers holds up neither appends nor closing, and the queue is bounded', async () => {
  const { collector, log } = await reporting(
    'FULL',
    { shutdownTimeoutMillis: 200, processor: { maxQueueSize: 10, maxExportBatchSize: 5 } },
    { answers: false },
  )
  const session = log.sessions.create('s')
  for (let turn = 0; turn < 50; turn++) addTurn(session)
  await log.close()
  expect(collector.records.length).toBeLessThanOrEqual(10)
  expect(log.warnings.map(({ message }) => message)).toContainEqual(expect.stringContaining('the queue is full'))
})

describe('from the environment', () => {
  async function run(variables, ending, collectorOptions) {
    const collector = await startCollector(collectorOptions)
    for (const [name, value] of Object.entries({
      OTEL_EXPORTER_OTLP_ENDPOINT: collector.origin,
      NODE_NO_WARNINGS: '1',
      ...variables,
    }))
      vi.stubEnv(name, value)
    return { collector, output: await start('report', scratch(), ending).ended() }
  }

  test.each([{}, { TURNLOG_TELEMETRY_MODE: 'FULL', TURNLOG_TELEMETRY_DISABLED: '1' }])(
    '%j loads no SDK and opens no connection',
    async (variables) => {
      expect(await run(variables, 'close')).toMatchObject({ output: ['no sdk'], collector: { connections: 0 } })
    },
  )

  test('the standard variables work, and a script that forgets close() still reports', async () => {
    const { collector, output } = await run(
      { TURNLOG_TELEMETRY_MODE: 'FULL', OTEL_SERVICE_NAME: 'shop', OTEL_EXPORTER_OTLP_HEADERS: 'x-team=a' },
      'forget',
    )
    expect(output).toEqual(['sdk'])
    expect(collector.records.at(-1)).toMatchObject({
      'event.type': 'turn/end',
      path: '/v1/logs',
      headers: { 'x-team': 'a' },
      resource: { 'service.name': 'shop' },
    })
    expect(JSON.parse(turnlog('config', '--json', '--store', scratch()).stdout)).toMatchObject({
      store: { source: '--store' },
      'sessionTelemetry.mode': { value: 'FULL', source: 'TURNLOG_TELEMETRY_MODE' },
      'sessionTelemetry.url': { value: collector.exporter.url, source: 'OTEL_EXPORTER_OTLP_ENDPOINT' },
    })
  })

  test.each(['close', 'forget'])('a process ends though its collector never answers: %s', async (ending) => {
    expect((await run({ TURNLOG_TELEMETRY_MODE: 'FULL' }, ending, { answers: false })).output).toEqual(['sdk'])
  })
})

describe('the protocol', () => {
  // Field 1 of the response holds field 1, a count of 2, and field 2, the text "too old".
  const protobufRejection = Buffer.from([0x0a, 11, 0x08, 2, 0x12, 7, ...Buffer.from('too old')])

  test.each([
    ['http/json', JSON.stringify({ partialSuccess: { rejectedLogRecords: '2', errorMessage: 'too old' } })],
    ['http/protobuf', protobufRejection],
  ])('%s is spoken, and records that are rejected give a warning', async (protocol, reply) => {
    vi.stubEnv('OTEL_EXPORTER_OTLP_PROTOCOL', protocol)
    const { collector, log } = await reporting('FULL', {}, { reply })
    addTurn(log.sessions.create('s'), 'a prompt')
    await log.close()
    const hasPrompt = (sent) => sent.includes('a prompt')
    expect([hasPrompt(JSON.stringify(collector.records)), hasPrompt(Buffer.concat(collector.protobuf))]).toEqual([
      protocol === 'http/json',
      protocol === 'http/protobuf',
    ])
    expect(log.warnings).toMatchObject([
      { code: 'TURNLOG_TELEMETRY_LOST', message: expect.stringContaining('too old') },
    ])
  })

  test('grpc is refused, unless the variable for logs overrides it', async () => {
    vi.stubEnv('OTEL_EXPORTER_OTLP_PROTOCOL', 'grpc')
    await expect(reporting('FULL')).rejects.toThrow('OTEL_EXPORTER_OTLP_PROTOCOL is "grpc"')
    vi.stubEnv('OTEL_EXPORTER_OTLP_LOGS_PROTOCOL', 'http/json')
    expect((await reporting('FULL')).log.telemetry.sharing).toBe('full')
  })
})

test('an unknown mode or a missing URL fails before anything is read', async () => {
  const path = `${scratch()}/store`
  const exporter = {
    get url() {
      throw new Error('read')
    },
  }
  await expect(open(path, { telemetry: { mode: 'full', exporter } })).rejects.toThrow('must be one of')
  await expect(open(path, { telemetry: { mode: 'FULL' } })).rejects.toThrow('needs an http or https URL')
  expect([(await open(path, { telemetry: { exporter } })).telemetry.sharing, existsSync(path)]).toEqual([
    'disabled',
    false,
  ])
})
