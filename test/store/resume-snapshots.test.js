import {
  appendFileSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { registerEventType, SessionFormatUnsupportedError, SessionValidationError } from '../../src/index.ts'
import { attempt, attempts } from '../support/arbitraries.js'
import { times } from '../support/effort.js'
import { addConversation, addTurn, APPEND, userMessage } from '../support/events.js'
import { frame, lines, plainLog } from '../support/files.js'
import { inStore, logPath, openStore, putFile, scratch } from '../support/stores.js'

/** Text that does not compress, so that a few events make a log long enough for blocks and a checkpoint. */
const noise = (seed, length = 40_000) =>
  Buffer.from(
    fc
      .sample(fc.noBias(fc.uint8Array({ minLength: 300, maxLength: 300 })), { seed, numRuns: length / 400 })
      .flatMap((part) => [...part]),
  ).toString('base64')
const NOISE = [1, 2, 3].map((seed) => noise(seed))
const checkpointOf = (root, name = '') => join(root, '.turnlog/sessions/s', name)
const flip = (path, at) => {
  const bytes = readFileSync(path)
  if (bytes.length > 0)
    writeFileSync(path, bytes.fill(bytes[at % bytes.length] ^ 1, at % bytes.length, (at % bytes.length) + 1))
}

/** All that a resumed session knows, less the time of the marker that resuming adds. */
const resumed = (root) =>
  inStore(root, async ({ sessions }) => {
    const session = await sessions.resume('s')
    const { lifecycle, pluginTypes } = session.timeline.state
    const { header, surface, seq } = session
    const events = session.readEvents(0, session.firstLiveSeq)
    return JSON.stringify([
      header,
      seq,
      surface,
      session.deriveMessages(),
      session.requestHeader(),
      lifecycle,
      pluginTypes,
      events,
    ])
  }).catch((error) => error.name)

function replayed(root) {
  const copy = scratch()
  cpSync(join(root, '_no-cwd'), join(copy, '_no-cwd'), { recursive: true })
  return resumed(copy)
}

const usesCheckpoint = (root) =>
  inStore(root, async ({ sessions }) => (await sessions.core.reader.open('s')).snapshot !== undefined)

function live(root, steps, options, midway = () => {}) {
  return inStore(
    root,
    async ({ sessions }) => {
      const session = await sessions.acquire('s')
      for (const [index, step] of steps.entries()) {
        if (index % 12 === 0) session.append('user/message', userMessage(NOISE[step.pick % 3], 'u'), APPEND)
        try {
          attempt(session, step)
        } catch (error) {
          expect(error).toBeInstanceOf(SessionValidationError)
        }
        if (step.flush) await sessions.flush(session)
        if (index === 10) midway()
      }
    },
    options,
  )
}

const MISHAPS = {
  none() {},
  touched: ({ path }) => utimesSync(path, 1, 1),
  'checkpoint of an earlier day': ({ root, earlier }) => cpSync(earlier, checkpointOf(root), { recursive: true }),
  'one file of an earlier day': ({ root, earlier, file }) =>
    existsSync(join(earlier, file)) && cpSync(join(earlier, file), checkpointOf(root, file)),
  'checkpoint of another log': ({ root, other }) =>
    cpSync(checkpointOf(other), checkpointOf(root), { recursive: true }),
  'a flipped bit in the checkpoint': ({ root, file, at }) => flip(checkpointOf(root, file), at),
  'a cut checkpoint': ({ root, file, at }) =>
    truncateSync(checkpointOf(root, file), at % (statSync(checkpointOf(root, file)).size + 1)),
  'a missing file': ({ root, file }) => rmSync(checkpointOf(root, file)),
  'an edit in the middle of the log': ({ path, at }) => flip(path, at),
  'a cut log': ({ path, at }) => truncateSync(path, at % statSync(path).size),
  async 'an append by another program'({ root, path, compression }) {
    const { timeline } = await inStore(root, ({ sessions }) => sessions.core.reader.read('s'))
    const text = lines([
      { type: 'user/message', seq: timeline.state.seq, time: 0, data: userMessage('foreign'), ...APPEND },
    ])
    appendFileSync(path, compression === 'zstd' ? frame(text) : text)
  },
}

test('resuming from a checkpoint equals a full replay, whatever happened to either', async () => {
  const other = scratch()
  await live(other, fc.sample(attempts, 1)[0], {})
  let served = 0
  const scenario = fc.record({
    lives: fc.array(attempts, { minLength: 2, maxLength: 3 }),
    compression: fc.constantFrom('zstd', 'none'),
    mishap: fc.constantFrom(...Object.keys(MISHAPS)),
    file: fc.constantFrom('head', 'blocks', 'surface'),
    at: fc.noBias(fc.nat()),
    deletesMidway: fc.boolean(),
  })
  const property = fc.asyncProperty(scenario, async ({ lives, compression, mishap, deletesMidway, ...rest }) => {
    const [root, earlier] = [scratch(), scratch()]
    for (const [index, steps] of lives.entries()) {
      await live(
        root,
        steps,
        { compression },
        () => deletesMidway && rmSync(join(root, '.turnlog'), { recursive: true, force: true, maxRetries: 5 }),
      )
      if (index === 0) cpSync(checkpointOf(root), earlier, { recursive: true })
    }
    expect(await usesCheckpoint(root)).toBe(true)
    // Some kernels move a change time only every few milliseconds.
    await sleep(11)
    await MISHAPS[mishap]({ root, earlier, other, compression, path: logPath(root, 's', compression), ...rest })
    if (await usesCheckpoint(root).catch(() => false)) served++
    const expected = await replayed(root)
    expect((await resumed(root)) === expected).toBe(true)
  })
  await fc.assert(property, { numRuns: times({ quick: 20, thorough: 80 }), endOnFailure: true })
  expect(served).toBeGreaterThan(times({ quick: 5, thorough: 20 }))
})

describe('a checkpoint', () => {
  async function longLog() {
    const log = await openStore()
    const session = log.sessions.create('s')
    const events = await addConversation(log, session, { turns: 16 })
    return { log, session, events, root: log.root }
  }

  test('is kept while recording, so that a crash leaves only a tail to replay', async () => {
    const { root } = await longLog()
    await expect.poll(() => usesCheckpoint(root), { timeout: 20_000 }).toBe(true)
  })

  test('is made by the first read of another program’s log', async () => {
    const root = scratch()
    putFile(logPath(root, 's', 'none'), plainLog('s', (await longLog()).events))
    expect(await usesCheckpoint(root)).toBe(false)
    await inStore(root, ({ persistence }) => persistence.readFrom('s', 1e9))
    expect(await usesCheckpoint(root)).toBe(true)
  })

  test('may be deleted between resuming and the first look at the messages, and is then made again', async () => {
    const { log, session, root } = await longLog()
    await log.close()
    const again = await openStore(root)
    const revived = await again.sessions.resume('s')
    rmSync(join(root, '.turnlog'), { recursive: true })
    expect(revived.deriveMessages()).toEqual(session.deriveMessages())
    await again.close()
    expect(readdirSync(checkpointOf(root))).toEqual(expect.arrayContaining(['blocks', 'head', 'surface']))
  })

  test('is not needed: a store where none can be saved works', async () => {
    const root = scratch()
    putFile(join(root, '.turnlog'), 'a file in the way')
    await live(root, fc.sample(attempts, 1)[0], {})
    expect(await replayed(root)).toBe(await resumed(root))
    expect(await inStore(root, ({ persistence }) => persistence.list())).toHaveLength(1)
  })

  test('does not vouch for a type that this process has not registered', async () => {
    const unregister = registerEventType('cart/pay', { ignorable: false })
    const { log, session, root } = await longLog()
    session.append('cart/pay', {})
    await log.close()
    unregister()
    expect(await usesCheckpoint(root)).toBe(true)
    await expect((await openStore(root)).sessions.resume('s')).rejects.toThrow(SessionFormatUnsupportedError)
  })

  test('messages kept in memory for the next acquire are dropped if someone else wrote meanwhile', async () => {
    const { log, session, root } = await longLog()
    await log.sessions.release(session)
    const theirs = await inStore(root, async ({ sessions }) => addTurn(await sessions.acquire('s')).deriveMessages())
    expect((await log.sessions.acquire('s')).deriveMessages()).toEqual(theirs)
  })
})

test('the catalog never lists other than the logs say', async () => {
  const put = (root, id, at, folder = id) => putFile(logPath(root, folder, 'none'), plainLog(id, [], { createdAt: at }))
  const catalog = (root) => join(root, '.turnlog/catalog-1')
  const changes = {
    write: put,
    copy: (root, id, at) => put(root, id, at, `${id}-copy`),
    remove: (root, id) => rmSync(join(root, '_no-cwd', id), { recursive: true, force: true }),
    upgrade: (root, id) => putFile(join(root, '_no-cwd', id, 'session.v9.jsonl'), '{}'),
    record: (root, id) =>
      inStore(root, async ({ sessions }) => void addTurn(await sessions.acquire(id))).catch(() => {}),
    damage: (root, _, at) => existsSync(catalog(root)) && flip(catalog(root), at),
  }
  const steps = fc.array(
    fc.tuple(
      fc.constantFrom(...Object.keys(changes)),
      fc.constantFrom('a', 'b', 'c'),
      fc.integer({ min: 1000, max: 9999 }),
    ),
    { minLength: 6 },
  )
  const summary = ({ sessions, problems }) => [sessions.map(({ header }) => header), problems.map(({ kind }) => kind)]
  const scan = (root) => inStore(root, ({ persistence }) => persistence.scan().then(summary))
  const property = fc.asyncProperty(steps, async (all) => {
    const { root, persistence } = await openStore()
    put(root, 'z', 0)
    for (const [change, id, at] of all) {
      await sleep(11)
      await changes[change](root, id, at)
      const bare = scratch()
      cpSync(join(root, '_no-cwd'), join(bare, '_no-cwd'), { recursive: true })
      const expected = await scan(bare)
      expect(await scan(root)).toEqual(expected)
      expect(summary(await persistence.scan())).toEqual(expected)
    }
  })
  await fc.assert(property, { numRuns: 25 })
})
