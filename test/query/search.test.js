import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { highlights } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn, addUnfinishedTurn, APPEND, turns, userMessage } from '../support/events.js'
import { plainLog } from '../support/files.js'
import { start } from '../support/processes.js'
import { inStore, logPath, openStore, putFile, scratch } from '../support/stores.js'

const say = (session, text) => session.append('user/message', userMessage(text, 'u'), APPEND)
const idsFor = async ({ query }, text, more) =>
  (await query.searchSessions({ query: text, ...more })).items.map(({ header }) => header.id)

onBackends(
  (newStore) =>
    describe('what people type', () => {
      test.each([
        [
          'Deploy the app now',
          ['app deploy', 'DEPLOY', '"the app"', 'dep*', '"deploy the a*"', '“the app”', '"app'],
          ['"app the"', 'dep', 'deploy later'],
        ],
        [
          'Café naïve Straße ΟΔΟΣ Łódź ＡＢＣ',
          ['cafe', 'CAFE\u0301', 'naive', 'strasse', 'οδός', 'lodz', 'abc'],
          ['caf'],
        ],
        ['我们明天部署nginx服务器', ['部署', '署', '明天部署', 'nginx', 'NGINX服务', 'ngi*'], ['署部', '今天']],
        ['デプロイが失敗しました', ['デプロイ', '失敗', 'ﾃﾞﾌﾟﾛｲ'], ['テフロイ']],
        ['서버를 배포했습니다', ['배포', '서버', '배포'.normalize('NFD')], ['포배']],
        [
          'call getUserName on HTTPServer',
          ['user', 'getusername', 'userName', 'getUser*', 'http', 'server', '"call getUserName on"'],
          ['etUser', '"name http"'],
        ],
        [
          'max_retry_count in src/cli/main.ts',
          ['retry', 'retry_count', 'maxRetry', 'cli/main', 'main.ts'],
          ['main/cli'],
        ],
        [
          'use C++ (a OR b) NOT col:x 🚀',
          ['C++', '(a', 'OR', 'NOT', 'col:x', 'a - b', '^use', '🚀'],
          ['NEAR(a b)', '*', '"" -', `'; DROP TABLE terms; --`],
        ],
        [`before\0after \ud83d ${'z'.repeat(5000)}`, ['after', 'z'.repeat(900)], []],
      ])('in %.40j', async (text, found, notFound) => {
        const log = await openStore(newStore())
        say(log.sessions.create('s'), text)
        for (const query of found) {
          const [hit] = (await log.query.searchEvents({ sessionId: 's', query })).items
          expect(highlights(hit?.snippet ?? '', query), query).not.toEqual([])
        }
        for (const query of notFound) expect(await idsFor(log, query), query).toEqual([])
      })

      test('more matches and shorter texts rank first, and a snippet shows the words together', async () => {
        const log = await openStore(newStore(), { snippetChars: 40 })
        const filler = 'lorem ipsum '.repeat(100)
        const texts = {
          long: `blue ${filler} green and blue ${filler}`,
          short: 'green blue',
          twice: 'green blue green blue',
          a: 'x',
          b: 'x',
          c: 'x',
          d: 'x',
        }
        for (const [id, text] of Object.entries(texts)) say(log.sessions.create(id), text)
        const { items } = await log.query.searchSessions({ query: 'blue green' })
        expect(items.map(({ header }) => header.id)).toEqual(['twice', 'short', 'long'])
        expect(items[2].bestMatch.snippet).toMatch(/^(?=.{38,40}$)….* green and blue .*…$/)
      })
    }),
  ['files', 'postgres'],
)

describe('the index', () => {
  test('reads only what is new, whoever wrote it, and follows edits and deletions', async () => {
    const log = await openStore()
    const write = (id, count, change = (text) => text) =>
      sleep(11).then(() => putFile(logPath(log.root, id, 'none'), change(plainLog(id, sample.slice(0, count).flat()))))
    const sample = turns(2)
    const totals = []
    const search = async (query) =>
      (
        await log.query.searchSessions(
          { query },
          { onProgress: ({ done, total }) => done === total && totals.push(total) },
        )
      ).items.length
    await Promise.all(['a', 'b', 'c'].map((id) => write(id, 1)))
    expect([await search('prompt'), await search('"prompt 2"')]).toEqual([3, 0])
    await write('a', 2)
    expect(await search('"prompt 2"')).toBe(1)
    await write('b', 1, (text) => text.replace('prompt 1', 'edited 1'))
    rmSync(join(log.root, '_no-cwd/c'), { recursive: true })
    expect([await search('prompt'), await search('edited'), totals]).toEqual([1, 1, [3, 1, 1]])
    expect(statSync(join(log.root, '.turnlog/search.sqlite')).mode & 0o777).toBe(0o600)
  })

  test('finds a crash once the owner is gone, and only once', async () => {
    const log = await openStore()
    const owner = start('hold-turn', log.root, 's')
    await owner.ready()
    const hits = async () => (await log.query.searchEvents({ sessionId: 's', query: 'interrupted' })).items.length
    expect(await hits()).toBe(0)
    await owner.kill()
    expect(await hits()).toBe(1)
    addUnfinishedTurn(await log.sessions.resume('s'))
    expect(await hits()).toBe(1)
  })

  test('is made again if it is deleted or damaged', async () => {
    const log = await openStore()
    addTurn(log.sessions.create('s'))
    expect(await idsFor(log, 'hello')).toEqual(['s'])
    rmSync(join(log.root, '.turnlog'), { recursive: true })
    expect(await idsFor(log, 'hello')).toEqual(['s'])
    await log.close()
    const path = join(log.root, '.turnlog/search.sqlite')
    for (const from of [0, 4096]) {
      writeFileSync(path, readFileSync(path).fill(7, from))
      expect(await inStore(log.root, (again) => idsFor(again, 'hello'))).toEqual(['s'])
    }
  })

  test('is built by several processes at once, and in memory on a read-only store', async () => {
    const root = scratch()
    for (let id = 0; id < 80; id++) putFile(logPath(root, `s${id}`, 'none'), plainLog(`s${id}`, turns(3).flat()))
    const readOnly = async () => {
      execFileSync('chmod', ['-R', 'a+rX,a-w', root])
      const before = readdirSync(root, { recursive: true })
      expect(await start('search', root, 'prompt', scratch()).ended()).toEqual(['80'])
      expect(readdirSync(root, { recursive: true })).toEqual(before)
      execFileSync('chmod', ['-R', 'u+w', root])
    }
    onTestFinished(() => void execFileSync('chmod', ['-R', 'u+w', root]))
    await readOnly()
    expect(await Promise.all([1, 2, 3, 4].map(() => start('search', root, 'prompt').ended()))).toEqual([
      ['80'],
      ['80'],
      ['80'],
      ['80'],
    ])
    await readOnly()
    // Last, because on Node 20 this process removes the index's journal only at some later garbage collection.
    expect(
      (await inStore(root, ({ query }) => query.searchEvents({ sessionId: 's7', query: 'prompt' }))).items,
    ).toHaveLength(3)
  })

  test('a cursor gives each session once while the ranks shift under it', async () => {
    const log = await openStore()
    const sessions = Array.from({ length: 12 }, (_, id) => log.sessions.create(`s${id}`))
    for (const session of sessions) say(session, 'needle in some hay')
    const seen = []
    let cursor
    do {
      const page = await log.query.searchSessions({ query: 'needle', limit: 5, cursor })
      seen.push(...page.items.map(({ header }) => header.id))
      for (const session of sessions.slice(seen.length / 2)) say(session, 'needle '.repeat(seen.length))
      cursor = page.nextCursor
    } while (cursor)
    expect(seen.sort()).toEqual(sessions.map(({ id }) => id).sort())
  })
})

onBackends(
  (newStore) =>
    test('indexed search finds what a plain scan finds', async () => {
      /** Each word as it may be written, and the terms that it stands for. */
      const WORDS = [
        ['red', 'red'],
        ['RED', 'red'],
        ['réd', 'red'],
        ['redo', 'redo'],
        ['blue', 'blue'],
        ['Blue', 'blue'],
        ['部', '部'],
        ['部署', '部 署'],
        ['署red', '署 red'],
        ['a_b', 'a b'],
        ['b', 'b'],
      ]
      const words = (maxLength) => fc.array(fc.constantFrom(...WORDS), { minLength: 1, maxLength })
      const written = (list, gap = ' ') => list.map(([word]) => word).join(gap)
      const termsOf = (list) => ` ${list.map(([, terms]) => terms).join(' ')} `
      const step = fc.record({
        id: fc.constantFrom('a', 'b', 'c'),
        text: words(6),
        gap: fc.constantFrom(' ', ', ', '\n', '。', '/'),
        replaces: fc.nat(3).map((quarter) => quarter === 1),
        releases: fc.boolean(),
        clauses: fc.array(fc.tuple(words(2), fc.boolean()), { minLength: 1, maxLength: 2 }),
        surfaces: fc.subarray(['current', 'shadowed'], { minLength: 1 }),
      })
      let hits = 0
      const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 16 }), (steps) =>
        inStore(newStore(), async ({ sessions, query }) => {
          const said = []
          for (const { id, text, gap, replaces, releases, clauses, surfaces } of steps) {
            const session = sessions.get(id) ?? (await sessions.acquire(id))
            const old = replaces ? said.find((each) => each.id === id && each.surface === 'current') : undefined
            const marks = old
              ? { surfaceOp: { op: 'replace', start: old.seq, end: old.seq }, sourceEventSeqs: [old.seq] }
              : APPEND
            said.push({
              id,
              seq: session.append('user/message', userMessage(written(text, gap), 'u'), marks).seq,
              terms: termsOf(text),
              surface: 'current',
            })
            if (old) old.surface = 'shadowed'
            if (releases) await sessions.release(session)

            const request = {
              query: clauses.map(([list, isPrefix]) => `"${written(list)}"${isPrefix ? '*' : ''}`).join(' '),
              limit: 100,
            }
            const matches = ({ terms, surface }) =>
              surfaces.includes(surface) &&
              clauses.every(([list, isPrefix]) => terms.includes(isPrefix ? termsOf(list).trimEnd() : termsOf(list)))
            const expected = said.filter(matches)
            const filters = [{ kind: 'surface', values: surfaces }]
            const bySession = await query.searchSessions({ ...request, eventFilters: filters })
            expect(new Set(bySession.items.map(({ header }) => header.id))).toEqual(
              new Set(expected.map((each) => each.id)),
            )
            const byEvent = await query.searchEvents({ ...request, sessionId: id, filters })
            expect(new Set(byEvent.items.map(({ seq }) => seq))).toEqual(
              new Set(expected.flatMap((each) => (each.id === id ? each.seq : []))),
            )
            hits += expected.length
          }
        }),
      )
      await fc.assert(property, { numRuns: 25 })
      expect(hits).toBeGreaterThan(100)
    }),
  ['files', 'postgres'],
)
