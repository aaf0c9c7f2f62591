import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { batches, SIZES } from '../../peers/bench/workload.mjs'
import {
  exportSession,
  importSession,
  moveSession,
  pruneSessions,
  removeSessions,
  repairSession,
  SessionLockedError,
  textOf,
  vacuum,
} from '../../src/index.ts'
import { noise } from '../../src/testing/samples.ts'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import { addConversation, addTurn, APPEND, turns, userMessage } from '../support/events.js'
import { frame, frames, header, lines, plainLog } from '../support/files.js'
import { pathOf, runNode, turnlog } from '../support/processes.js'
import { copyOfReference, hasReference } from '../support/reference.js'
import { fingerprint, inStore, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

async function exported(log, id, options) {
  let text = ''
  for await (const piece of exportSession(log, id, options)) text += piece
  return text
}

onBackends(
  (newStore, backend) => {
    test('rm leaves no text, names the forks, and refuses a session that is owned', async () => {
      const log = await openStore(newStore(), { compression: 'none' })
      const doomed = addTurn(log.sessions.create('doomed'), 'shared')
      await log.sessions.release(log.sessions.fork(doomed, undefined, 'kid'))
      for (let turn = 0; turn < 8; turn++)
        await log.sessions.flush(addTurn(doomed, `xyzzyplugh${turn} ${noise(50_000)}`))
      log.titles.rename(doomed, 'xyzzyplugh')
      expect((await log.query.searchSessions({ query: 'xyzzyplugh*' })).items).toHaveLength(1)
      expect((await removeSessions(log, ['doomed'])).problems).toMatchObject([
        { message: expect.stringContaining('is owned') },
      ])
      await log.sessions.release(doomed)

      const folder = backend === 'files' ? log.root : backend === 'sqlite' && dirname(log.root.slice('sqlite:'.length))
      if (backend === 'files')
        putFile(logPath(folder, 'doomed copy', 'none'), readFileSync(logPath(folder, 'doomed', 'none')))
      const holding = () =>
        readdirSync(folder, { recursive: true }).filter(
          (name) => statSync(join(folder, name)).isFile() && readFileSync(join(folder, name)).includes('zzyplugh'),
        )
      if (folder) expect(holding().length).toBeGreaterThan(1)
      expect(await removeSessions(log, ['doomed'])).toEqual({
        removed: ['doomed'],
        subagents: [],
        forks: ['kid'],
        problems: [],
      })
      if (folder) expect(holding()).toEqual([])
      expect((await log.query.searchSessions({ query: 'xyzzyplugh*' })).items).toEqual([])
      expect((await log.sessions.resume('kid')).deriveMessages().map(textOf)).toContain('shared')
      expect((await log.sessions.acquire('doomed')).seq).toBe(0)
    })

    test('mv and vacuum keep the events, and what was derived from them stays right', async () => {
      const log = await openStore(newStore())
      const session = log.sessions.create('s', { meta: { cwd: '/old' } })
      log.sessions.on('session/event', (_, { seq }) => seq % 500 === 0 && log.sessions.flush(session))
      const events = await addConversation(log, session, { turns: 4 })
      await expect(moveSession(log, 's', '/new')).rejects.toThrow(SessionLockedError)
      expect((await vacuum(log)).skipped).toEqual(['s'])
      await log.sessions.release(session)
      await log.query.updateIndex()
      expect(await moveSession(log, 's', '/new')).toMatchObject({ cwd: '/new' })
      expect((await vacuum(log)).problems).toEqual([])
      expect(await log.persistence.readFrom('s', 0)).toEqual({
        meta: { ...session.header, cwd: '/new', delegationDepth: 0 },
        events,
      })
      expect(
        (await log.query.searchSessions({ query: 'command', sessionFilters: [{ kind: 'cwd', values: ['/new'] }] }))
          .items,
      ).toHaveLength(1)
      if (backend === 'files')
        expect([readdirSync(`${log.root}/--old--`), readdirSync(`${log.root}/--new--`)]).toEqual([[], ['s']])
    })

    test('an exported log is imported equal, and never over another', async () => {
      const [from, to] = [await openStore(newStore()), await openStore(newStore())]
      const session = addTurn(from.sessions.create('s'), '\u2028\0')
      const file = putFile(join(scratch(), 'x.jsonl'), await exported(from, 's', { format: 'jsonl' }))
      await importSession(to, { file })
      expect(await storedEvents(to.root, 's')).toEqual(session.events)
      putFile(file, plainLog('s', turns(1)[0]))
      expect(turnlog('import', file, '--store', to.root)).toMatchObject({
        status: 1,
        stderr: expect.stringContaining('--id'),
      })
      expect(turnlog('import', file, '--id', 'other', '--store', to.root)).toMatchObject({
        status: 0,
        stdout: 'other\n',
      })
      expect(turnlog('doctor', '--store', to.root)).toMatchObject({
        status: 0,
        stdout: expect.stringContaining('checked: 2'),
      })
    })
  },
  ['files', 'sqlite', 'postgres'],
)

test('rm asks first, and prune takes only what is old and not running', async () => {
  const log = await openStore()
  const clock = vi.spyOn(Date, 'now').mockReturnValue(1000)
  const [old, , running] = ['old', 'asked', 'running'].map((id) => addTurn(log.sessions.create(id)))
  clock.mockRestore()
  log.sessions.fork(old, undefined, 'new')
  for (const session of log.sessions.list()) await log.sessions[session === running ? 'flush' : 'release'](session)
  const rm = (input) => runNode([pathOf('dist/cli.js'), 'rm', 'ask', '--store', log.root], { input })
  expect([rm('').status, rm('n\n').status, rm('y\n').stdout]).toEqual([1, 1, 'deleted asked\n'])
  expect(turnlog('prune', '--older-than', '30d', '--dry-run', '--store', log.root).stdout).toMatch(
    /^would delete old\nfork new stays/,
  )
  expect(await pruneSessions(log, { before: 2000 })).toEqual({
    removed: ['old'],
    subagents: [],
    forks: ['new'],
    problems: [],
  })
  expect((await log.persistence.list()).map(({ id }) => id).sort()).toEqual(['new', 'running'])
})

test('vacuum at least halves the usual workload, and a second one changes nothing', async () => {
  const log = await openStore()
  const all = [...batches({ ...SIZES.usual, turns: 25 })]
  putFile(logPath(log.root, 's'), Buffer.concat(await Promise.all(frames('s', all))))
  expect((await vacuum(log)).problems).toMatchObject([{ message: expect.stringContaining('--force') }])
  const { bytesBefore, bytesAfter } = await vacuum(log, { force: true })
  expect(bytesBefore / bytesAfter).toBeGreaterThan(2)
  expect(JSON.stringify(await storedEvents(log.root, 's')) === JSON.stringify(all.flat())).toBe(true)
  const { ino } = statSync(logPath(log.root, 's'))
  expect([(await vacuum(log)).problems, statSync(logPath(log.root, 's')).ino]).toEqual([[], ino])
})

test('a Markdown transcript masks credentials unless told not to, and holds no live HTML', async () => {
  const log = await openStore()
  const key = `sk-${'0f9e'.repeat(8)}`
  const session = addTurn(
    log.sessions.create('s'),
    `use ${key} <script>x</script> ![](http://example.com/a)\n\`\`\`js\na < b\n\`\`\``,
  )
  session.append('user/message', userMessage('## Assistant'), APPEND)
  const markdown = await exported(log, 's', { format: 'md' })
  expect(markdown).toContain(
    '## User\n\n> use [masked] &lt;script>x&lt;/script> !&#91;](http://example.com/a)\n> ```\n> a < b\n> ```',
  )
  expect(markdown.match(/^## Assistant/gm)).toHaveLength(1)
  const output = join(scratch(), 'chat.md')
  turnlog('export', 's', '--no-mask', '-o', output, '--store', log.root)
  expect(readFileSync(output, 'utf8')).toContain(key)
})

test.each(times({ quick: ['vacuum'], thorough: ['repair', 'vacuum', 'mv', 'import'] }))(
  'a SIGKILL at any call of %s leaves the old session or the new one, whole',
  async (work) => {
    const sample = turns(3)
    const healthy = Buffer.concat(frames('s', sample))
    const original = work === 'repair' ? Buffer.concat([healthy, frame(lines(sample[2]))]) : healthy
    const file = putFile(join(scratch(), 'source.jsonl.zstd'), healthy)
    const outcomes = new Set()
    for (let nth = 0, signal = 'SIGKILL'; signal; nth++) {
      const root = scratch()
      const path = logPath(root, 's')
      if (work !== 'import') putFile(path, original)
      const result = runNode([pathOf('test/programs/killed-maintenance.js'), root, work, String(nth), file])
      ;({ signal } = result)
      expect(result.stderr).toBe('')
      const isOld = work === 'import' ? !existsSync(path) : existsSync(path) && readFileSync(path).equals(original)
      outcomes.add(isOld ? 'old' : 'new')
      if (!isOld) expect(await storedEvents(root, 's')).toEqual(sample.flat())
      if (isOld && work === 'repair') await inStore(root, (log) => repairSession(log, 's', { force: true }))
    }
    expect([...outcomes]).toEqual(['old', 'new'])
  },
)

describe('dsh’s later formats', () => {
  const at = { turn: 1, step: 1 }
  const message = (role, kind, words, more) => ({
    id: words,
    role,
    content: [{ type: 'text', text: words }],
    source: { kind, ...more },
  })
  const stream = [{ type: 'text-chunks', time0: 5, index: 0, dt: [1], texts: ['an', 'swer'] }]
  const v4 = [
    { type: 'turn/start', data: { turn: 1 } },
    { type: 'step/start', data: at },
    { type: 'system/message', data: { ...at, message: message('system', 'system-prompt', 'be kind') }, ...APPEND },
    { type: 'user/message', data: message('user', 'user', 'question'), ...APPEND },
    { type: 'request/header', data: { header: { config: { provider: 'p', model: 'm' } }, reason: 'initial' } },
    {
      type: 'assistant/message',
      data: { ...at, message: message('assistant', 'model', 'answer', { provider: 'p', model: 'm' }), stream },
      ...APPEND,
    },
    {
      type: 'tool/result',
      data: { ...at, message: { ...message('tool', 'tool', 'output', { callId: 'c' }), toolCallId: 'c' } },
      ...APPEND,
    },
    { type: 'job/registered', data: {} },
    {
      type: 'user/message',
      data: message('user', 'compact', 'summary'),
      surfaceOp: { op: 'replace', startSeq: 3, endSeq: 5 },
      sourceEventSeqs: [[3, 5]],
    },
  ].map((event, seq) => ({ ...event, seq, time: 9 }))

  test('the highest version is read in place, never written, and imported', async () => {
    const log = await openStore()
    const stale = putFile(logPath(log.root, 's', 'none'), plainLog('s', turns(1)[0]))
    putFile(
      join(dirname(stale), 'session.v4.jsonl.zstd'),
      frame(lines([header('s', { version: 4, isSeeded: false }), ...v4])),
    )
    const before = fingerprint(log.root)
    expect(await log.persistence.scan()).toMatchObject({ sessions: [{ header: { version: 4 } }], problems: [] })
    expect((await log.query.searchSessions({ query: 'output' })).items[0].bestMatch.seq).toBe(6)
    for (const change of [
      () => log.sessions.acquire('s'),
      () => log.sessions.forkStored('s'),
      () => moveSession(log, 's', '/x', { force: true }),
    ]) {
      await expect(change()).rejects.toThrow('turnlog import')
    }
    expect(fingerprint(log.root)).toEqual(before)

    const { header: made, notes } = await importSession(log, 's')
    expect([made.id, notes]).toEqual([
      's-imported',
      [expect.stringContaining('system prompt'), expect.stringContaining('job/registered')],
    ])
    const session = await log.sessions.resume(made.id)
    expect([session.requestHeader().system, session.deriveMessages().map(({ id }) => id)]).toEqual([
      'be kind',
      ['summary', 'output'],
    ])
    expect(session.events[7]).toMatchObject({ type: 'assistant/message', sourceEventSeqs: [5, 6] })
  })

  test.skipIf(!hasReference)('the recorded ones show, search and import with the right messages', async () => {
    const log = await openStore(copyOfReference('corpus/later'))
    const roles = {
      'text-turn-v1': 'uua',
      'subagent-fork-v2': 'uuauua',
      'compaction-v3': 'uaua',
      'compaction-v4': 'uauua',
      'retry-v4': 'a',
    }
    for (const [id, expected] of Object.entries(roles)) {
      const seen = JSON.parse(turnlog('show', id, '--model', '--json', '--store', log.root).stdout)
      expect(seen.map(({ role }) => role[0]).join(''), id).toBe(expected)
      const words = textOf(seen.at(-1)).slice(0, 200)
      if (words) expect((await log.query.searchEvents({ sessionId: id, query: words })).items, id).not.toEqual([])
      for (const command of ['show', 'cat', 'stats', 'export', 'doctor'])
        expect(turnlog(command, id, '--store', log.root), command).toMatchObject({ status: 0, stderr: '' })
      expect((await log.sessions.resume((await importSession(log, id)).header.id)).deriveMessages()).toEqual(seen)
    }
  })
})
