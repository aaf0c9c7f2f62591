import { cpSync, existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { describe, expect, test, vi } from 'vitest'
import { SessionNotFoundError, SessionValidationError } from '../../src/index.ts'
import { attempt, attempts } from '../support/arbitraries.js'
import {
  addConversation,
  addTurn,
  APPEND,
  assistantMessage,
  callBlock,
  closeStep,
  openStep,
  resultMessage,
  turns,
} from '../support/events.js'
import { plainLog } from '../support/files.js'
import { inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const counter = (key, more) => ({
  key,
  stateVersion: 1,
  init: () => 0,
  apply: (count) => count + 1,
  view: (count) => count,
  ...more,
})

describe('the registry', () => {
  test('a unit that comes late is built from the whole log, and registrations are counted', async () => {
    const { sessions, projections } = await openStore()
    const session = addTurn(sessions.create())
    const [first, second] = [
      projections.register(counter('n')),
      projections.register(counter('n', { init: () => 100 })),
    ]
    expect(() => projections.register(counter('n', { stateVersion: 2 }))).toThrow('already registered')
    first()
    first()
    expect(projections.snapshot(addTurn(session))).toMatchObject({ asOfSeq: 17, values: { n: 18, title: 'hello' } })
    second()
    expect(projections.snapshot(session).values.n).toBeUndefined()
    expect(projections.snapshot(sessions.create()).asOfSeq).toBe(-1)
  })

  test('listeners hear of changed states only, and a unit with no view is cached but not shown', async () => {
    const { sessions, projections } = await openStore()
    projections.register(
      counter('turns', { types: ['turn/end'], view: undefined, wire: { view: (count) => `#${count}` } }),
    )
    projections.register(counter('hidden', { view: undefined }))
    const heard = []
    projections.onChanged(
      (_, key, value, seq) => key !== 'sessionStats' && key !== 'tokenUsage' && heard.push([key, value, seq]),
    )
    const session = addTurn(addTurn(sessions.create()))
    expect(heard).toEqual([
      ['title', 'hello', 2],
      ['turns', '#1', 8],
      ['turns', '#2', 17],
    ])
    expect([projections.checkpoint(session).hidden, projections.stateOf(session, 'hidden')]).toEqual([
      { ver: 1, seq: 17, val: 18 },
      18,
    ])
  })

  test('a unit that throws harms neither the append nor the others', async () => {
    const log = await openStore()
    log.projections.register(counter('bad', { apply: (_, { type }) => (type === 'step/end' ? JSON.parse('{') : 0) }))
    log.projections.register(counter('odd', { apply: () => new Date() }))
    log.projections.register(counter('good'))
    const session = addTurn(log.sessions.create('s'))
    await log.sessions.release(session)
    for (const { values } of [log.projections.snapshot(session), await log.projections.coldSnapshot('s')]) {
      expect([values.good, 'bad' in values]).toEqual([9, false])
    }
    expect(() => log.projections.checkpoint(session)).toThrow(SessionValidationError)
    expect(log.warnings.map(({ code }) => code)).toEqual(['TURNLOG_PROJECTION_FAILED', 'TURNLOG_PROJECTION_FAILED'])
  })

  test('restore continues rows that serve, and needs the whole log for those that do not', async () => {
    const { sessions, projections } = await openStore()
    projections.register(counter('n'))
    const session = addTurn(sessions.create())
    const rows = projections.checkpoint(session)
    const { events } = addTurn(session)
    const old = { ...rows, n: { ...rows.n, ver: 0 } }
    expect([projections.restoreFloor(rows), projections.restoreFloor(old)]).toEqual([8, 0])
    expect([projections.viewCheckpoint(rows).n, projections.viewCheckpoint(old).n]).toEqual([9, undefined])
    const whole = { snapshot: projections.snapshot(session), checkpoint: projections.checkpoint(session) }
    expect(projections.restore(rows, events.slice(8), 8)).toEqual(whole)
    expect(projections.restore(old, events, 0)).toEqual(whole)
    expect(() => projections.restore(old, events.slice(8), 8)).toThrow('from seq 0')
    expect(() => projections.restore(rows, [], 8)).toThrow('from seq 0')
  })
})

describe('the cache', () => {
  const cachedSeq = ({ projections }, session) => projections.cachedSnapshot(session.header)?.asOfSeq

  test('is written at a turn’s end and on release, and never ahead of the log', async () => {
    const log = await openStore(scratch(), { writeBatchMaxDelayMs: 60_000 })
    const session = addTurn(log.sessions.create('s'))
    await sleep(10)
    expect(cachedSeq(log, session)).toBeUndefined()
    openStep(session)
    await log.sessions.flush(session)
    expect(cachedSeq(log, session)).toBe(8)
    await log.sessions.release(session)
    expect(cachedSeq(log, session)).toBe(10)
    expect(log.projections.cachedSnapshot({ ...session.header, createdAt: 5 })).toBeUndefined()
    await expect(log.projections.coldSnapshot('absent')).rejects.toThrow(SessionNotFoundError)
  })

  test.each([{ writeEveryEvents: 2 }, { writeIntervalMs: 5 }])('is written in mid-turn by %j', async (options) => {
    const log = await openStore(scratch(), { writeBatchMaxDelayMs: 1, ...options })
    const session = log.sessions.create('s')
    openStep(session)
    await expect.poll(() => cachedSeq(log, session), { timeout: 4000 }).toBe(1)
  })

  test('spares later readers the events that it covers, and a unit is given only the types it names', async () => {
    const apply = vi.fn((count) => count + 1)
    const opened = async (root) => {
      const log = await openStore(root)
      log.projections.register(counter('n', { types: ['turn/end'], apply }))
      return log
    }
    const first = await opened()
    await addConversation(first, first.sessions.create('s'), { turns: 3 })
    await first.close()
    await inStore(first.root, async ({ sessions }) => void addTurn(await sessions.resume('s')))
    const second = await opened(first.root)
    expect((await second.projections.coldSnapshot('s')).values.n).toBe(4)
    const calls = apply.mock.calls.length
    const session = addTurn(await second.sessions.resume('s'))
    expect(second.projections.snapshot(session).values.n).toBe(5)
    expect(second.projections.snapshot(second.sessions.fork(session)).values.n).toBe(5)
    expect(apply.mock.calls.slice(calls).map(([, { type }]) => type)).toEqual(['turn/end'])
  })

  test('notices an edit by another program', async () => {
    const { root, projections } = await openStore()
    for (const title of ['prompt 1', 'PROMPT 1']) {
      await sleep(11)
      putFile(logPath(root, 's', 'none'), plainLog('s', turns(1)[0]).replace('prompt 1', title))
      expect((await projections.coldSnapshot('s')).values.title).toBe(title)
    }
  })

  test('a cached value always equals a fresh fold at its stated seq', async () => {
    const digest = {
      key: 'digest',
      stateVersion: 1,
      init: () => 0,
      view: (sum) => sum,
      apply: (sum, { time, seq }) => (sum * 31 + time + seq) % 1e9,
    }
    const mishaps = fc.constantFrom('none', 'crash', 'crash', 'flip', 'cut', 'delete', 'old')
    let checked = 0
    const property = fc.asyncProperty(
      fc.array(fc.tuple(attempts, mishaps, fc.nat(400)), { minLength: 2, maxLength: 4 }),
      async (lives) => {
        let root = scratch()
        let oldNote
        for (const [steps, mishap, at] of lives) {
          const log = await openStore(root, { writeEveryEvents: 7 })
          log.projections.register(digest)
          const session = await log.sessions.acquire('s')
          session.append('plan/mode', {})
          await log.sessions.flush(session)
          for (const step of steps) {
            try {
              attempt(session, step)
            } catch (error) {
              expect(error).toBeInstanceOf(SessionValidationError)
            }
            if (step.flush) await log.sessions.flush(session)
          }
          const fresh = (events) => log.projections.restore({}, events, 0).snapshot
          expect(log.projections.snapshot(session)).toEqual(fresh(session.events))
          // A copy of the files as they stand is what a kill would leave.
          if (mishap === 'crash') cpSync(log.root, (root = scratch()), { recursive: true })
          await log.close()
          const note = join(root, '.turnlog/sessions/s/projections')
          if (existsSync(note)) {
            const bytes = readFileSync(note)
            if (mishap === 'flip')
              writeFileSync(
                note,
                Buffer.from(bytes).fill(bytes[at % bytes.length] ^ 2, at % bytes.length, (at % bytes.length) + 1),
              )
            if (mishap === 'cut') truncateSync(note, at)
            if (mishap === 'delete') rmSync(note)
            if (mishap === 'old' && oldNote) writeFileSync(note, oldNote)
            oldNote ??= bytes
          }
          const reader = await openStore(root)
          reader.projections.register(digest)
          const events = await storedEvents(root, 's')
          const cached = reader.projections.cachedSnapshot(session.header)
          if (cached) expect(cached).toEqual(fresh(events.slice(0, cached.asOfSeq + 1)))
          if (cached) checked++
          if (at % 2) expect(await reader.projections.coldSnapshot('s')).toEqual(fresh(events))
        }
      },
    )
    await fc.assert(property, { numRuns: 40 })
    expect(checked).toBeGreaterThan(30)
  })
})

describe('statistics', () => {
  function addTimedTurn(session) {
    const clock = vi.spyOn(Date, 'now').mockReturnValue(1000)
    const at = openStep(session)
    const append = (time, ...event) => clock.mockReturnValue(time) && session.append(...event)
    for (const [time, piece] of [
      [1010, ''],
      [1040, 'a'],
      [1050, 'b'],
    ])
      append(time, 'assistant/chunk', { ...at, chunk: { type: 'text-delta', index: 0, text: piece } })
    const usage = { inputTokens: 100, outputTokens: 6, cacheReadTokens: 50 }
    append(1100, 'assistant/message', { ...at, message: assistantMessage([callBlock('c')]), usage }, APPEND)
    append(1110, 'tool/call', { ...at, callId: 'c', name: 'tool', arguments: '{}' })
    append(1135, 'tool/result', { ...at, message: resultMessage('c') }, APPEND)
    closeStep(session, at)
    clock.mockRestore()
    return session
  }

  test('are the same live and from packed rows', async () => {
    const log = await openStore()
    const { values } = log.projections.snapshot(addTimedTurn(log.sessions.create('s')))
    expect(values.sessionStats).toEqual({
      turns: 1,
      steps: 1,
      llmMs: 100,
      toolMs: 25,
      ttftMs: 40,
      ttftSteps: 1,
      decodeMs: 60,
      decodeTokens: 6,
    })
    expect(values.tokenUsage).toEqual([
      {
        provider: 'p',
        model: 'm',
        requests: 1,
        inputTokens: 100,
        outputTokens: 6,
        cacheReadTokens: 50,
        cacheWriteTokens: 0,
        reasoningTokens: 0,
      },
    ])
    await log.close()
    rmSync(join(log.root, '.turnlog'), { recursive: true })
    expect((await (await openStore(log.root)).projections.coldSnapshot('s')).values).toEqual(values)
  })

  test('totals count what forks inherited once, with or without their parent', async () => {
    const log = await openStore()
    const parent = addTimedTurn(addTimedTurn(log.sessions.create('parent')))
    addTimedTurn(log.sessions.fork(addTimedTurn(log.sessions.fork(parent))))
    addTimedTurn(log.sessions.fork(parent, 9))
    const fiveTurns = { stats: { turns: 5, toolMs: 125 }, usage: [{ requests: 5, inputTokens: 500 }] }
    expect(await log.query.totals()).toMatchObject({ sessions: 4, ...fiveTurns })
    await log.close()
    const { query } = await openStore(log.root)
    expect(await query.totals()).toMatchObject({ sessions: 4, ...fiveTurns })
    rmSync(join(log.root, '_no-cwd/parent'), { recursive: true })
    expect(await query.totals()).toMatchObject({ sessions: 3, ...fiveTurns })
  })
})
