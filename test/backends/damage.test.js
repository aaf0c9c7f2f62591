import { cpSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { SessionFormatUnsupportedError, SessionPersistenceCorruptionError } from '../../src/index.ts'
import { times } from '../support/effort.js'
import { addTurn, turns } from '../support/events.js'
import { frame, frames, header, lines, plainLog } from '../support/files.js'
import { fingerprint, inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const BATCHES = turns(3)
const EVENTS = BATCHES.flat()
const TEXT = plainLog('s', EVENTS)
const FRAMES = frames('s', BATCHES)
const WHOLE = Buffer.concat(FRAMES)
const startOf = (index) => Buffer.concat(FRAMES.slice(0, index)).length
const changed = (bytes, offset, change) => Buffer.from(bytes).fill(change(bytes[offset]), offset, offset + 1)
const withEvent = (seq, change) => plainLog('s', EVENTS.with(seq, change(EVENTS[seq])))

function storeWith(bytes, compression = typeof bytes === 'string' ? 'none' : 'zstd', root = scratch()) {
  rmSync(join(root, '_no-cwd'), { recursive: true, force: true })
  return { root, path: putFile(logPath(root, 's', compression), bytes) }
}

describe('a log as people save it', () => {
  const windows = `\ufeff${TEXT.replaceAll('\n', '\r\n')}`
  test.each([
    ['with a BOM and CRLF', windows],
    ['with blank lines', `\n \n${TEXT.replaceAll('\n', '\n\n')}  `],
    ['with no final newline', TEXT.trimEnd()],
    ['with no depth in its header', TEXT.replace(',"delegationDepth":0', '')],
    ['compressed in one piece', frame(TEXT)],
    ['resaved, then compressed', frame(windows.trimEnd())],
    ['compressed in pieces that cut lines', Buffer.concat(TEXT.match(/[^]{1,70}/g).map(frame))],
    [
      'with empty and skippable frames',
      Buffer.concat(FRAMES.flatMap((each) => [Buffer.from('502a4d180100000000', 'hex'), each, frame('')])),
    ],
  ])('%s opens, continues and forks', async (_, bytes) => {
    const { root } = storeWith(bytes)
    const log = await openStore(root, { compression: typeof bytes === 'string' ? 'none' : 'zstd' })
    expect(await log.persistence.list()).toEqual([{ version: 0, id: 's', createdAt: 1000, delegationDepth: 0 }])
    const session = await log.sessions.resume('s')
    expect([session.readEvents(0, session.firstLiveSeq), session.recovery]).toEqual([EVENTS, undefined])
    await log.sessions.flush(addTurn(session))
    await log.sessions.flush(log.sessions.fork(session, undefined, 'c'))
    expect(await storedEvents(root, 's')).toEqual(session.events)
    const { content } = await log.persistence.readRaw('c')
    expect(
      content
        .slice(0, -1)
        .split('\n')
        .map((line) => JSON.parse(line).type),
    ).toContain('text-chunks')
    expect((await storedEvents(root, 'c')).slice(0, -1)).toEqual(session.events)
    expect(log.warnings).toEqual([])
  })
})

describe('a torn tail', () => {
  const zeros = Buffer.alloc(4096)
  test.each([
    ['a cut frame', WHOLE.subarray(0, -30), 'zstd', startOf(3), 18],
    ['a frame that lacks only its checksum', WHOLE.subarray(0, -2), 'zstd', startOf(3), 27],
    ['zeros', Buffer.concat([WHOLE, zeros]), 'zstd', WHOLE.length, 27],
    ['a frame that ends in zeros', Buffer.from(WHOLE).fill(0, WHOLE.length - 40), 'zstd', startOf(3), 18],
    ['half a line', Buffer.from(`${TEXT}{"type":"tu`), 'none', TEXT.length, 27],
    ['zeros after a whole row', Buffer.concat([Buffer.from(TEXT.trimEnd()), zeros]), 'none', TEXT.length - 1, 27],
  ])('of %s is kept aside and reported', async (_, bytes, compression, offset, kept) => {
    const { root, path } = storeWith(bytes, compression)
    const log = await openStore(root)
    const length = bytes.length - offset
    expect((await log.persistence.inspect('s')).tornTail).toEqual({ offset, length })
    expect(readFileSync(path)).toEqual(bytes)

    const session = await log.sessions.resume('s')
    const { tornTail } = session.recovery
    expect(readFileSync(tornTail.keptAt)).toEqual(bytes.subarray(offset))
    expect(log.warnings).toMatchObject([
      { code: 'TURNLOG_TORN_TAIL', message: expect.stringContaining(tornTail.keptAt) },
    ])
    expect(session.readEvents(0, session.firstLiveSeq)).toEqual(EVENTS.slice(0, kept))
    await log.sessions.flush(addTurn(session))
    expect(await storedEvents(root, 's')).toEqual(session.events)
  })
})

describe('damage that no crash explains', () => {
  const [head, first, second, third] = FRAMES
  test.each([
    ['a failed checksum', changed(WHOLE, startOf(3) - 1, (byte) => byte ^ 1), { offset: startOf(2) }, /checksum/],
    [
      'a length that points past the end',
      changed(WHOLE, startOf(2) + 9, () => 1),
      { offset: startOf(2) },
      /intact one follows/,
    ],
    [
      'a torn frame and its retry',
      Buffer.concat([head, first, second.subarray(0, 40), second]),
      { offset: startOf(2) },
      /frame/,
    ],
    ['zeros in the middle', Buffer.concat([head, first, Buffer.alloc(64), second]), { offset: startOf(2) }, /no valid/],
    ['garbage at the end', Buffer.concat([WHOLE, Buffer.from('garbage')]), { offset: WHOLE.length }, /no valid/],
    ['a repeated batch', Buffer.concat([head, first, second, second, third]), { line: 16, seq: 18 }, /repeated/],
    ['a lost batch', Buffer.concat([head, second, third]), { line: 2, seq: 0 }, /missing/],
    ['no header', Buffer.concat([first, second]), { line: 1 }, /not a session header/],
    ['an empty file', '', { line: 1 }, /no complete header/],
    ['a bad last line', `${TEXT}oops\n`, { line: 23, seq: 27 }, /not JSON/],
    [
      'a message without an id',
      withEvent(2, (event) => ({ ...event, data: { ...event.data, id: undefined } })),
      { line: 4, seq: 2 },
      /no id/,
    ],
    ['a huge range', withEvent(6, (event) => ({ ...event, sourceEventSeqs: [[0, 2 ** 50]] })), { seq: 6 }, /range/],
  ])('%s is refused with its place and cause', async (_, bytes, place, cause) => {
    const { root, path } = storeWith(bytes)
    const before = fingerprint(root)
    const { sessions } = await openStore(root)
    for (const call of [
      () => sessions.resume('s'),
      () => sessions.acquire('s'),
      () => sessions.persistence.inspect('s'),
    ]) {
      const error = await call().catch((thrown) => thrown)
      expect(error).toBeInstanceOf(SessionPersistenceCorruptionError)
      expect(error).toMatchObject({ place, location: { path }, message: expect.stringContaining(path) })
      expect(error.cause.message).toMatch(cause)
    }
    expect(fingerprint(root)).toEqual(before)
  })

  test('an unknown required type or a later format is unsupported', async () => {
    const { root, path } = storeWith(TEXT + lines([{ type: 'x/y', seq: 27, time: 0, data: {} }]))
    const { sessions } = await openStore(root)
    await expect(sessions.resume('s')).rejects.toMatchObject({
      name: 'SessionFormatUnsupportedError',
      location: { path },
    })
    putFile(path, TEXT)
    putFile(join(dirname(path), 'session.v9.jsonl'), lines([header('s', { version: 9 })]))
    await expect(sessions.resume('s')).rejects.toThrow(SessionFormatUnsupportedError)
    expect(await sessions.persistence.scan()).toMatchObject({
      sessions: [],
      problems: [{ kind: 'unsupported', sessionId: 's' }],
    })
  })
})

describe('every cut and flip', () => {
  const batches = turns(2)
  const events = batches.flat()
  const sample = frames('s', batches)
  const resume = (root) =>
    inStore(root, async ({ sessions }) => {
      const session = await sessions.resume('s')
      const { closers = [], tornTail } = session.recovery ?? {}
      return { kept: session.readEvents(0, session.firstLiveSeq - closers.length), tornTail }
    }).catch((error) => ({ error }))

  test.each([
    ['zstd', Buffer.concat(sample), sample[0].length],
    ['none', Buffer.from(plainLog('s', events)), JSON.stringify(header('s')).length],
  ])('a %s log cut at any byte resumes with a prefix', async (compression, bytes, headerLength) => {
    const root = scratch()
    let longest = 0
    const stride = times({ quick: 7, thorough: 1 })
    for (let length = bytes.length % stride; length <= bytes.length; length += stride) {
      const { path } = storeWith(bytes.subarray(0, length), compression, root)
      const { kept, tornTail, error } = await resume(root)
      if (length < headerLength) {
        expect(error).toBeInstanceOf(SessionPersistenceCorruptionError)
        expect(readFileSync(path)).toHaveLength(length)
        continue
      }
      expect(kept).toEqual(events.slice(0, Math.max(longest, kept.length)))
      if (tornTail) expect(readFileSync(tornTail.keptAt).equals(bytes.subarray(tornTail.offset, length))).toBe(true)
      longest = kept.length
    }
    expect(longest).toBe(events.length)
  })

  test('a flipped bit gives the whole log or a corruption error, or in the last batch a reported torn tail', async () => {
    const root = scratch()
    const bytes = Buffer.concat(sample)
    const lastBatch = bytes.length - sample.at(-1).length
    for (let bit = 0; bit < bytes.length * 8; bit += times({ quick: 9, thorough: 1 })) {
      const flipped = changed(bytes, bit >> 3, (byte) => byte ^ (1 << (bit & 7)))
      const { path } = storeWith(flipped, 'zstd', root)
      const { kept, tornTail, error } = await resume(root)
      if (error) {
        expect(error, `bit ${bit}`).toBeInstanceOf(SessionPersistenceCorruptionError)
        expect(readFileSync(path).equals(flipped)).toBe(true)
      } else if (tornTail) {
        expect(Math.min(bit >> 3, tornTail.offset), `bit ${bit}`).toBeGreaterThanOrEqual(lastBatch)
        expect(readFileSync(tornTail.keptAt).equals(flipped.subarray(tornTail.offset))).toBe(true)
        expect(kept).toEqual(events.slice(0, Math.max(9, kept.length)))
      } else expect(kept, `bit ${bit}`).toEqual(events)
    }
  })
})

describe('an untidy store', () => {
  const stale = plainLog('s', BATCHES[0])
  const scan = (root) => inStore(root, ({ persistence }) => persistence.scan())

  test('strays and copies hide nothing, and the copies are reported', async () => {
    const { root, path } = storeWith(WHOLE)
    await scan(root)
    const copies = [
      putFile(logPath(root, 's', 'none'), stale),
      putFile(logPath(root, 's copy', 'none'), stale),
      putFile(logPath(root, 's', 'none', '--elsewhere--'), stale),
      putFile(join(root, '_no-cwd', 'loose.jsonl'), stale),
    ]
    for (const stray of [
      '.DS_Store',
      '_no-cwd/notes.txt',
      '_no-cwd/empty/readme',
      '_no-cwd/s/session.jsonl.zstd.0123456789ab.tmp',
    ])
      putFile(join(root, stray), 'x')
    symlinkSync(join(root, 'nowhere'), join(root, '_no-cwd', 'dangling'))
    symlinkSync(dirname(path), join(root, '_no-cwd', 'alias'))
    const { sessions, problems } = await scan(root)
    expect(sessions.map((session) => session.header.id)).toEqual(['s'])
    expect(
      problems
        .map((problem) => problem.path)
        .filter((each) => !each.includes('alias'))
        .sort(),
    ).toEqual(copies.sort())
    expect(await storedEvents(root, 's')).toEqual(EVENTS)
  })

  test.each(['--elsewhere--/s', '_no-cwd/renamed'])('a folder moved to %s is still the session', async (folder) => {
    const { root, path } = storeWith(WHOLE)
    const log = await openStore(root)
    await log.sessions.release(await log.sessions.acquire('other'))
    putFile(join(root, dirname(folder), '.keep'), '')
    renameSync(dirname(path), join(root, folder))
    const session = addTurn(await log.sessions.acquire('s'))
    await log.sessions.release(session)
    expect(session.firstLiveSeq).toBe(27)
    expect(await log.persistence.scan()).toMatchObject({ sessions: [{ header: { id: 's' } }], problems: [] })
    expect(readdirSync(join(root, '_no-cwd'))).not.toContain('s')
  })

  test('a stale copy never stands in for a damaged original', async () => {
    const { root, path } = storeWith(WHOLE)
    cpSync(dirname(path), `${dirname(path)}.bak`, { recursive: true })
    putFile(path, 'not a log')
    await expect(storedEvents(root, 's')).rejects.toThrow(SessionPersistenceCorruptionError)
    const log = await openStore(root)
    expect(await log.persistence.list()).toEqual([])
    expect(log.warnings.map(({ code }) => code)).toEqual(['TURNLOG_UNLISTED', 'TURNLOG_UNLISTED'])
  })

  test('a cwd from another operating system opens and forks', async () => {
    const root = scratch()
    putFile(logPath(root, 's', 'none', '--C-code--'), plainLog('s', EVENTS, { cwd: 'C:\\code' }))
    const { sessions } = await openStore(root)
    expect(sessions.fork(await sessions.resume('s')).header.cwd).toBe('C:\\code')
  })
})
