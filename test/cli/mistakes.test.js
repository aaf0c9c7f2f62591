import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { expect, test } from 'vitest'
import { onBackends, urls } from '../support/backends.js'
import { times } from '../support/effort.js'
import { addTurn, turns } from '../support/events.js'
import { frame, header, lines, plainLog } from '../support/files.js'
import { sql } from '../support/postgres.js'
import { pathOf, runNode, turnlog } from '../support/processes.js'
import { fingerprint, inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const [events] = turns(1)
const addSessions = (location, ids) =>
  inStore(location, ({ sessions }) => ids.forEach((id) => addTurn(sessions.create(id))))

test('a command that changes a session takes the start of its id only after asking', async () => {
  const root = scratch()
  await addSessions(root, ['chat-1', 'chat-10'])
  expect(turnlog('rm', 'chat-1', '--yes', '--store', root).stdout).toBe('deleted chat-1\n')
  const before = fingerprint(root)
  for (const words of [
    'rm chat-1 --yes',
    'mv chat-1 /new',
    'rename chat-1 x',
    'vacuum chat-1',
    'doctor chat-1 --repair',
  ]) {
    expect(turnlog(...words.split(' '), '--store', root), words).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('for "chat-10", give that in full'),
    })
  }
  expect([fingerprint(root), turnlog('show', 'chat-1', '--store', root).status]).toEqual([before, 0])
  expect(runNode([pathOf('dist/cli.js'), 'rm', 'chat-1', '--store', root], { input: 'y\n' })).toMatchObject({
    stdout: 'deleted chat-10\n',
    stderr: expect.stringContaining('Delete chat-10, with any subagents, for good?'),
  })
})

onBackends(
  (newStore, backend) => {
    test('a mistyped store is named, and reading it creates nothing', async () => {
      const location = backend === 'files' ? `${newStore()}/typo` : newStore()
      for (const words of [
        'ls',
        'search x',
        'stats',
        'show x',
        'doctor',
        'vacuum',
        'rm x -y',
        'prune --older-than 1d',
      ]) {
        expect(turnlog(...words.split(' '), '--store', location), words).toMatchObject({
          status: 1,
          stdout: '',
          stderr: expect.stringContaining('there is no store at'),
        })
      }
      const file = putFile(`${scratch()}/s.jsonl`, plainLog('s', events))
      expect(turnlog('show', file, '--store', location).status).toBe(0)
      await inStore(location, async ({ query }) =>
        expect((await query.searchSessions({ query: 'x' })).items).toEqual([]),
      )
      const schema = `SELECT FROM pg_namespace WHERE nspname = '${location.split('schema=')[1]}'`
      if (backend === 'postgres') expect((await sql(urls.postgres, schema)).rows).toEqual([])
      else expect(existsSync(backend === 'files' ? location : dirname(location.slice('sqlite:'.length)))).toBe(false)
    })
  },
  ['files', 'sqlite', 'postgres'],
)

test('a search leaves no file in a folder that holds no sessions, and the default store is simply empty', async () => {
  const folder = scratch()
  expect(turnlog('search', 'x', '--store', folder).status).toBe(0)
  await inStore(`sqlite:${folder}/s.db`, ({ query }) => query.searchSessions({ query: 'x' }))
  const env = { ...process.env, HOME: folder, TURNLOG_STORE: '' }
  expect(runNode([pathOf('dist/cli.js'), 'ls', '--json'], { env })).toMatchObject({ status: 0, stdout: '[]\n' })
  expect(readdirSync(folder)).toEqual([])
})

test.each([
  ['compressed in one piece', (root) => putFile(logPath(root, 's'), frame(plainLog('s', events)))],
  ['blank lines', (root) => putFile(logPath(root, 's', 'none'), plainLog('s', events).replaceAll('\n', '\n\n'))],
  ['byte order mark', (root) => putFile(logPath(root, 's', 'none'), `\ufeff${plainLog('s', events)}`)],
  ['not in the folder', (root) => putFile(logPath(root, 's', 'none', '--elsewhere--'), plainLog('s', events))],
])('doctor names a log that dsh refuses (%s), and vacuum mends it', async (cause, put) => {
  const root = scratch()
  const path = put(root)
  expect(turnlog('doctor', '--store', root)).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(`${cause}[^]*vacuum`),
  })
  expect(turnlog('vacuum', '--force', '--store', root).status).toBe(0)
  expect([turnlog('doctor', '--store', root).status, await storedEvents(root, 's')]).toEqual([0, events])
  if (path.endsWith('.zstd')) expect(readFileSync(path).indexOf(frame(lines([header('s')])))).toBe(0)
})

const withSmallHeap = (...args) => runNode(['--max-old-space-size=512', pathOf('dist/cli.js'), ...args])
const eventLine = (seq, data) => `{"type":"app/x","seq":${seq},"time":1,"ignorable":true,"data":${data}}\n`
const promptLine = (seq, text) =>
  `{"type":"user/message","seq":${seq},"time":1,"surfaceOp":"append","data":{"id":"m${seq}","role":"user","source":{"kind":"user"},"content":[{"type":"text","text":"${text}"}]}}\n`

test.each(
  [
    ['one event of empty objects', 1, (seq) => eventLine(seq, `[${'{},'.repeat(30e6)}{}]`)],
    ['events of empty objects just under the limit', 3, (seq) => eventLine(seq, `[${'{},'.repeat(21e6)}{}]`)],
    ['prompts just under the limit', 10, (seq) => promptLine(seq, 'a'.repeat(63e6))],
  ].slice(0, times({ quick: 1, thorough: 3 })),
)('a small log with %s is reported, and the rest is listed', async (_, count, lineAt) => {
  const root = scratch()
  await addSessions(root, ['good'])
  const frames = [frame(lines([header('bomb')]))]
  for (let seq = 0; seq < count; seq++) frames.push(await frame(lineAt(seq)))
  const path = putFile(logPath(root, 'bomb'), Buffer.concat(frames))
  expect(withSmallHeap('ls', '--store', root)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('good'),
    stderr: expect.stringMatching(`${path}: (it expands to over|its events need another)`),
  })
  expect(withSmallHeap('search', 'hello', '--store', root)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('good'),
  })
  expect(withSmallHeap('doctor', '--store', root)).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('of memory'),
  })
  expect(withSmallHeap('rm', 'bomb', '-y', '--force', '--store', root).status).toBe(0)
})

test('an import that is nested too deeply is refused with the event and the limit', () => {
  const file = putFile(`${scratch()}/s.jsonl`, lines([header('s')]) + eventLine(0, '['.repeat(1e5) + ']'.repeat(1e5)))
  expect(turnlog('import', file, '--store', scratch())).toMatchObject({
    status: 1,
    stderr: 'turnlog: event 0 is nested deeper than the limit of 1,000 levels\n',
  })
  expect(turnlog('cat', file).stderr).not.toContain('call stack')
})

onBackends(
  (newStore) => {
    test('repetitive output that was flushed reads back, with or without a snapshot', async () => {
      const log = await openStore(newStore())
      const session = log.sessions.create('s')
      const text = 'WARN connection refused, retrying in 1s\n'.repeat(300_000)
      for (let count = 0; count < 10; count++) {
        session.append('app/output', { text }, { ignorable: true })
        await log.sessions.flush(session)
      }
      await log.close()
      const stored = await storedEvents(log.root, 's')
      expect(stored.map(({ data }) => data.text === text)).toEqual(Array(10).fill(true))
      expect(turnlog('doctor', '--store', log.root).status).toBe(0)
    })
  },
  ['files', 'sqlite', 'postgres'],
)
