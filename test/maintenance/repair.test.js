import { readdirSync, readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { diagnose, repairSession, Session, textOf, transcript } from '../../src/index.ts'
import {
  addTurn,
  addUnfinishedTurn,
  APPEND,
  assistantMessage,
  callBlock,
  closeStep,
  openStep,
  resultMessage,
  text,
  turns,
  userMessage,
} from '../support/events.js'
import { frame, frames, header, lines, plainLog } from '../support/files.js'
import { pathOf, runNode, turnlog } from '../support/processes.js'
import { copyOfReference, hasReference } from '../support/reference.js'
import { fingerprint, inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const FORCE = { force: true }

async function repaired(bytes, options) {
  const log = await openStore()
  const path = putFile(logPath(log.root, 's', typeof bytes === 'string' ? 'none' : 'zstd'), bytes)
  const before = fingerprint(log.root)
  const plan = await repairSession(log, 's', { dryRun: true, ...options })
  await expect(repairSession(log, 's', options)).rejects.toThrow('--force')
  expect(fingerprint(log.root)).toEqual(before)
  const report = await repairSession(log, 's', { ...FORCE, ...options })
  expect([report, readFileSync(report.keptAt).equals(Buffer.from(bytes))]).toEqual([
    { ...plan, keptAt: expect.stringContaining(dirname(path)) },
    true,
  ])
  const after = fingerprint(log.root)
  expect([(await repairSession(log, 's', options)).changes, fingerprint(log.root)]).toEqual([[], after])
  return { log, report, events: await storedEvents(log.root, 's') }
}

describe('garbage between intact records loses nothing', () => {
  const batches = turns(3)
  const [head, first, second, third] = frames('s', batches)
  const rows = plainLog('s', batches.flat()).split(/(?<=\n)/)
  test.each([
    ['a torn batch and its retry', Buffer.concat([head, first, second.subarray(0, 50), second, third])],
    ['NULs between frames', Buffer.concat([head, first, Buffer.alloc(999), second, third])],
    ['half a line and then the whole one', rows.with(5, rows[5].slice(0, 40) + rows[5]).join('')],
    ['NULs around a line', rows.with(5, `\0\0${rows[5].trimEnd()}\0\0\n`).join('')],
  ])('%s', async (_, bytes) => {
    const { report, events } = await repaired(bytes)
    expect([events, report.losses]).toEqual([batches.flat(), []])
  })
})

test('after a loss, every reference follows its event, and the log says what is missing', async () => {
  const session = addTurn(addTurn(addTurn(Session.create('s'), 'one'), 'two'), 'three')
  session.append('user/message', userMessage('summary'), {
    surfaceOp: { op: 'replace', start: 11, end: 20 },
    sourceEventSeqs: [11, 15, 20],
  })
  session.append('session/title', { title: 'T', messageSeqs: [11, 20], source: { kind: 'fallback' } })
  const kept = session.events.filter(({ seq }) => seq < 9 || seq > 17)
  const { report, events } = await repaired(lines([header('s', { seedLength: 27 }), ...kept]))
  expect(report.losses).toEqual(['events 9 to 17 were lost'])
  expect(Session.create('s', events).deriveMessages().map(textOf)).toEqual([
    'one',
    'Hi there!',
    expect.stringContaining('events 9 to 17 were lost'),
    'summary',
    'Hi there!',
  ])
  expect([events[16].sourceEventSeqs, events[19].surfaceOp, events[20].data.messageSeqs]).toEqual([
    [13, 14, 15],
    { op: 'replace', start: 12, end: 12 },
    [12],
  ])
})

test('an unknown type is marked only when it is named, and a healthy log is not touched', async () => {
  const text = plainLog('s', [...turns(1)[0], { type: 'x/y', seq: 9, time: 0, data: {} }])
  const { log, events } = await repaired(text, { ignoreTypes: ['x/y'] })
  expect(events[9]).toEqual({ type: 'x/y', seq: 9, time: 0, data: {}, ignorable: true })
  putFile(logPath(log.root, 's', 'none'), text)
  await expect(repairSession(log, 's', FORCE)).rejects.toThrow('--ignore-type')
  await expect(repairSession(log, 's', { ...FORCE, ignoreTypes: ['other'] })).rejects.toThrow('x/y')
})

test('repair keeps every message that lay in intact bytes, whatever is done to a log', async () => {
  const session = Session.create('s')
  for (let turn = 1; turn <= 5; turn++) {
    addTurn(session, `prompt ${turn}`)
    const at = openStep(session)
    session.append(
      'assistant/message',
      { ...at, message: assistantMessage([callBlock(`c${turn}`)], `ask${turn}`) },
      APPEND,
    )
    const { seq } = session.append('tool/call', { ...at, callId: `c${turn}`, name: 'tool', arguments: '{}' })
    session.append('tool/result', { ...at, message: resultMessage(`c${turn}`) }, { ...APPEND, sourceEventSeqs: [seq] })
    closeStep(session, at)
    if (turn === 3)
      session.append('user/message', userMessage('summary'), {
        surfaceOp: { op: 'replace', start: 2, end: seq + 1 },
        sourceEventSeqs: session.surface.nodes,
      })
  }
  const idsOf = (events) => transcript(events).flatMap((entry) => entry.message?.id ?? [])
  const HARMS = {
    none: (bytes) => [bytes],
    repeated: (bytes) => [bytes, bytes],
    retried: (bytes) => [bytes.subarray(0, bytes.length >> 1), bytes],
    nuls: (bytes) => [Buffer.alloc(30), bytes],
    'false marker': (bytes, encode, [{ seq }]) => [
      encode(lines([{ type: 'session/end-seed', seq, time: 0, data: {} }])),
      bytes,
    ],
    lost: () => [],
    zeroed: (bytes) => [Buffer.alloc(bytes.length)],
  }
  const harms = fc.array(
    fc.tuple(fc.integer({ min: 1, max: 9 }), fc.constantFrom('none', 'none', 'none', ...Object.keys(HARMS))),
    { minLength: 81, maxLength: 81 },
  )
  let repairs = 0
  const property = fc.asyncProperty(harms, fc.constantFrom('zstd', 'none'), async (plan, compression) => {
    const encode = compression === 'zstd' ? frame : Buffer.from
    const parts = [encode(lines([header('s')]))]
    const intact = []
    for (let seq = 0, batch = 0; seq < session.seq; batch++) {
      const [size, harm] = plan[batch]
      const events = session.readEvents(seq, (seq += size))
      parts.push(...HARMS[harm](encode(lines(events)), encode, events))
      if (harm !== 'lost' && harm !== 'zeroed') intact.push(...events)
    }
    const root = scratch()
    putFile(logPath(root, 's', compression), Buffer.concat(parts))
    await inStore(root, async (log) => {
      const { changes, forks } = await repairSession(log, 's', FORCE)
      if (changes.length > 0) repairs++
      const { events } = await log.sessions.resume('s')
      const original = new Set(idsOf(session.events))
      const found = idsOf(events)
      expect(forks).toEqual([])
      expect(found.filter((id) => original.has(id))).toEqual(expect.arrayContaining(idsOf(intact)))
      expect(found.filter((id) => !original.has(id) && !/^(repair-notice|interrupted-tool-result)-/.test(id))).toEqual(
        [],
      )
      expect(new Set(found).size).toBe(found.length)
    })
  })
  await fc.assert(property, { numRuns: 150 })
  expect(repairs).toBeGreaterThan(100)
})

test('doctor names what a provider would refuse, and does not take a crash for a fault', async () => {
  const log = await openStore()
  const odd = log.sessions.create('odd')
  const at = openStep(odd)
  odd.append(
    'assistant/message',
    { ...at, message: assistantMessage([text('cut \ud83d'), { ...callBlock('c'), arguments: '{"a' }]) },
    APPEND,
  )
  closeStep(odd, at)
  addUnfinishedTurn(log.sessions.create('crashed'))
  await log.close()
  const { faults } = await inStore(log.root, diagnose)
  expect(faults.map(({ sessionId, place, cause }) => [sessionId, place.seq, cause])).toEqual(
    ['inside a character', 'not JSON', 'no result'].map((cause) => ['odd', 2, expect.stringContaining(cause)]),
  )
  expect([
    turnlog('doctor', '--store', log.root).status,
    turnlog('doctor', 'crashed', '--store', log.root).status,
  ]).toEqual([1, 0])
})

test.each([
  ['one frame', 1, 400],
  ['many frames', 20, 40],
])('a small file that explodes, in %s, is refused under a memory cap', async (_, count, mebibytes) => {
  const root = scratch()
  const bomb = await frame(Buffer.alloc(mebibytes << 20, 'x'))
  putFile(logPath(root, 's'), Buffer.concat([frame(lines([header('s')])), ...Array(count).fill(bomb)]))
  const report = 'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))'
  const { status, stdout, stderr } = runNode(['--import', report, pathOf('dist/cli.js'), 'cat', 's', '--store', root])
  expect([status, stderr]).toEqual([1, expect.stringContaining('limit of 96 MiB')])
  expect(Number(stdout) / 1024).toBeLessThan(900)
})

test.skipIf(!hasReference)('every repairable reference log resumes after doctor --repair', async () => {
  const root = copyOfReference('damaged/store')
  const doctor = (...flags) => JSON.parse(turnlog('doctor', '--json', '--store', root, ...flags).stdout)
  const before = fingerprint(root)
  expect(new Set(doctor().faults.map(({ sessionId }) => sessionId)).size).toBe(22)
  expect([doctor('--dry-run').repaired.length, fingerprint(root)]).toEqual([13, before])
  const { faults, repaired: reports } = doctor('--repair', '--force', '--ignore-type', 'acme/note')
  expect(faults.map(({ sessionId }) => sessionId).sort()).toEqual([
    'blank-lines',
    'cut-arguments',
    'lone-surrogate',
    'moved',
    'newer-version',
    'one-frame',
    'resaved-on-windows',
    'unanswered-call',
  ])
  const after = fingerprint(root)
  expect([doctor('--repair', '--force').repaired, fingerprint(root)]).toEqual([[], after])

  const { sessions } = await openStore(root)
  const counts = {
    'unknown-type': 13,
    'false-repair': 14,
    'end-seed-collision': 12,
    'repeated-batch': 18,
    'diverged-writers': 12,
    'packed-overlap': 9,
    'message-without-id': 6,
    'empty-call-id': 8,
    'bad-checksum': 13,
    'bad-block-length': 13,
    'lost-prefix': 13,
    'no-header': 6,
  }
  for (const [id, count] of Object.entries(counts)) expect((await sessions.resume(id)).firstLiveSeq, id).toBe(count)
  const [fork] = reports.find(({ sessionId }) => sessionId === 'diverged-writers').forks
  expect(await sessions.resume(fork)).toMatchObject({ firstLiveSeq: 12, header: { parentSession: 'diverged-writers' } })
  expect(JSON.stringify(sessions.get('empty-call-id').events).match(/repaired-call-3-0/g)).toHaveLength(4)
  expect(readdirSync(`${root}/--work--/bad-checksum`).filter((name) => name.includes('.original-'))).toHaveLength(1)
})
