import { spawnSync } from 'node:child_process'
import { appendFileSync, readdirSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { addConversation, addTurn, addUnfinishedTurn, APPEND, turns, userMessage } from '../support/events.js'
import { lines, plainLog } from '../support/files.js'
import { pathOf, runNode, turnlog } from '../support/processes.js'
import { fingerprint, logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

const HOSTILE = '\x1b]0;title\x07\x9b2J\rassistant\u202e'

async function sampleStore() {
  const log = await openStore()
  const chat = addTurn(addTurn(log.sessions.create('chat-1', { meta: { createdAt: 1 } }), 'first prompt'), HOSTILE)
  chat.append('user/message', userMessage('the summary'), {
    surfaceOp: { op: 'replace', start: 2, end: 6 },
    sourceEventSeqs: [2, 6],
  })
  await sleep(2)
  addUnfinishedTurn(log.sessions.create('crashed', { meta: { createdAt: 2, cwd: `/a\n${HOSTILE}` } }))
  await log.close()
  return { chat, root: log.root, run: (...args) => turnlog(...args, '--store', log.root) }
}

test('ls lists the last active first, and reports what it cannot read', async () => {
  const { root, run } = await sampleStore()
  const broken = putFile(logPath(root, 'broken'), 'junk')
  const { stdout, stderr, status } = run('ls')
  expect(
    stdout
      .trimEnd()
      .split('\n')
      .map((line) => line.split(' ')[0]),
  ).toEqual(['ID', 'crashed', 'chat-1'])
  expect([status, stderr]).toEqual([0, expect.stringContaining(broken)])
  expect(JSON.parse(run('ls', '--json').stdout).map(({ id }) => id)).toEqual(['crashed', 'chat-1'])
})

test('show keeps what was replaced, and --model gives what the model sees', async () => {
  const { chat, root, run } = await sampleStore()
  const before = fingerprint(root)
  expect(run('show', 'ch').stdout).toMatch(/first prompt[^]*the summary/)
  expect(run('show', 'ch', '--model').stdout).toMatch(/^user\n {2}the summary\n/)
  expect(JSON.parse(run('show', 'ch', '--model', '--json').stdout)).toEqual(chat.deriveMessages())
  expect(JSON.parse(run('show', 'ch', '--json').stdout).at(-1)).toMatchObject({ kind: 'replacement', seq: 18 })
  expect(run('show', 'crashed').stdout).toMatch(/TOOL_OUTCOME_UNKNOWN[^]*interrupted by a crash/)
  expect(fingerprint(root)).toEqual(before)
})

test('cat prints each event on a line, by id or by file', async () => {
  const { chat, root, run } = await sampleStore()
  const parse = ({ stdout }) =>
    stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line))
  expect(parse(run('cat', 'chat-1'))).toEqual(chat.events)
  expect(parse(turnlog('cat', logPath(root, 'chat-1'), '--from', '4', '--store', scratch()))).toEqual(
    chat.events.slice(4),
  )
})

test('stored text cannot drive the terminal', async () => {
  const { run } = await sampleStore()
  for (const args of [
    ['ls'],
    ['ls', '--json'],
    ['show', 'ch'],
    ['show', 'cr'],
    ['cat', 'ch'],
    ['search', '2J'],
    ['show', HOSTILE],
  ]) {
    const { stdout, stderr } = run(...args)
    expect(stdout + stderr).toContain('\\u009b')
    expect([...'\x1b\x07\x9b\r\u202e'].filter((control) => (stdout + stderr).includes(control))).toEqual([])
  }
})

test('fork prints the new id', async () => {
  const { chat, root, run } = await sampleStore()
  expect((await storedEvents(root, run('fork', 'chat').stdout.trim())).slice(0, -1)).toEqual(chat.events)
  expect(JSON.parse(run('fork', 'chat', '--turn', '1', '--id', 'x', '--json').stdout)).toMatchObject({
    id: 'x',
    parentSession: 'chat-1',
    seedLength: 9,
  })
})

test('a log with an unknown type or odd payloads can be viewed', () => {
  const odd = [
    {
      type: 'user/message',
      data: { ...userMessage('x'), content: [null, 5, { type: 'text' }, { type: 'tool-result' }] },
      ...APPEND,
    },
    { type: 'assistant/chunk', data: null },
    { type: 'turn/end', data: { turn: 2, reason: { kind: 'error', error: null } } },
    { type: 'turn/end', data: null },
    { type: 'x/y', data: {} },
  ].map((event, index) => ({ ...event, seq: 9 + index, time: 0 }))
  const file = putFile(join(scratch(), 'odd.jsonl'), plainLog('s', turns(1)[0], { createdAt: 9e15 }) + lines(odd))
  expect(turnlog('show', file, '--store', scratch())).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('prompt 1'),
    stderr: expect.stringContaining('"x/y"'),
  })
})

test('a reader that stops early is no failure', async () => {
  const log = await openStore()
  await addConversation(log, log.sessions.create('s'), { turns: 3 })
  const args = [process.execPath, pathOf('dist/cli.js'), 'cat', 's', '--store', log.root]
  const result = spawnSync('bash', ['-c', 'set -o pipefail; "$@" | head -1', 'bash', ...args], { encoding: 'utf8' })
  expect(result).toMatchObject({ status: 0, stderr: '', stdout: expect.stringContaining('turn/start') })
})

test.each([
  [['show', 'nothing'], 'run "turnlog ls"'],
  [['show', 'c'], 'type more of it'],
  [['fork', 'chat', '--at', '3'], '--turn N'],
  [['fork', 'chat', '--turn', '7'], 'no finished turn 7'],
  [['fork', 'chat', '--id', 'crashed'], 'another --id'],
  [['cat', 'chat', '--from', 'x'], 'whole number'],
  [['shw'], '--help'],
])('%j fails with one line that says what to do', async (args, advice) => {
  const { status, stdout, stderr } = (await sampleStore()).run(...args)
  expect([status, stdout, stderr.split('\n')]).toEqual([1, '', [expect.stringContaining(advice), '']])
})

describe('demo', () => {
  test('recovers from a kill in a temporary store, which it removes', () => {
    const folder = scratch()
    const { status, stdout } = runNode([pathOf('dist/cli.js'), 'demo'], { env: { TMPDIR: folder, HOME: folder } })
    expect([status, readdirSync(folder)]).toEqual([0, []])
    expect(stdout).toMatch(/SIGKILL[^]*TOOL_OUTCOME_UNKNOWN[^]*no need to deploy again/)
  })

  test('keeps its session in a store that was given', async () => {
    const root = scratch()
    const { id } = JSON.parse(turnlog('demo', '--store', root, '--json').stdout)
    const ends = (await storedEvents(root, id)).filter(({ type }) => type === 'turn/end')
    expect(ends.map(({ data }) => data.reason.kind)).toEqual(['interrupted', 'completed'])
  })
})

test('ls shows title and state, and filters', async () => {
  const { run } = await sampleStore()
  const listed = (...flags) =>
    JSON.parse(run('ls', '--json', ...flags).stdout).map(({ id, state, title }) => [id, state, title])
  expect(listed()).toEqual([
    ['crashed', 'crashed', null],
    ['chat-1', 'idle', 'first prompt'],
  ])
  expect(listed('--state', 'idle', '--since', '1h')).toEqual([['chat-1', 'idle', 'first prompt']])
  expect([listed('--until', '2001-01-01'), listed('--cwd', '/nowhere'), listed('--limit', '1').length]).toEqual([
    [],
    [],
    1,
  ])
  expect(run('ls', '--since', '2027-02-30').stderr).toContain('Give an age')
})

test.each(['', 'sqlite:'])('ls selects the sessions that it calls waiting, in a store at "%s…"', async (scheme) => {
  const location = `${scheme}${scratch()}/store`
  const log = await openStore(location)
  const asking = log.sessions.create('asking')
  asking.append('turn/start', { turn: 1 })
  asking.append('turn/end', { turn: 1, reason: { kind: 'blocked' } })
  await sleep(2)
  addTurn(log.sessions.create('done'))
  await log.close()
  const listed = (...flags) =>
    JSON.parse(turnlog('ls', '--json', '--store', location, ...flags).stdout).map(({ id, isWaiting }) => [
      id,
      isWaiting,
    ])
  expect(listed('--state', 'waiting', '--limit', '1')).toEqual([['asking', true]])
  expect(listed('--state', 'idle')).toEqual([
    ['done', undefined],
    ['asking', true],
  ])
})

test('search, stats and trace', async () => {
  const { root, run } = await sampleStore()
  expect(run('search', 'PROMPT', 'fir*').stdout).toMatch(/^chat-1 {2}first prompt\n {2}seq 2 .*\n {2}first prompt/)
  expect(
    JSON.parse(run('search', 'there', '--session', 'ch', '--json').stdout).map(({ seq, surface }) => [seq, surface]),
  ).toEqual([
    [15, 'current'],
    [6, 'shadowed'],
  ])
  expect(JSON.parse(run('search', 'there', '--type', 'user/message', '--json').stdout)).toEqual([])
  run('fork', 'chat', '--id', 'kid')
  expect(JSON.parse(run('stats', '--json').stdout)).toMatchObject({
    sessions: 3,
    stats: { turns: 2 },
    usage: [{ requests: 3 }],
  })
  for (const name of ['kid', logPath(root, 'kid')]) expect(run('stats', name).stdout).toMatch(/turns +2\n[^]*p\/m +2/)
  expect(run('trace', 'chat').stdout).toMatch(/Descendants:\n {2}"kid"/)
  expect(run('trace', logPath(root, 'chat-1'), '6').stdout).toMatch(/Cites: 3-5\n[^]*Replaced by: 18/)
})

test('rename needs --force on a log that another program has just written', async () => {
  const { root, run } = await sampleStore()
  expect(run('rename', 'chat-1', 'A', 'new', 'name')).toMatchObject({ status: 0, stdout: 'A new name\n' })
  const path = putFile(logPath(root, 'theirs', 'none'), plainLog('theirs', turns(1)[0]))
  const before = fingerprint(root)
  expect(run('rename', 'theirs', 'x')).toMatchObject({ status: 1, stderr: expect.stringContaining('--force') })
  expect(fingerprint(root)).toEqual(before)
  expect([run('rename', 'theirs', 'x', '--force').status, run('rename', 'theirs', 'y').status]).toEqual([0, 0])
  appendFileSync(path, lines([{ type: 'plan/mode', seq: 11, time: 0, data: {} }]))
  expect(run('rename', 'theirs', 'z').status).toBe(1)
  utimesSync(path, 1, 1)
  expect(run('rename', 'theirs', 'z').status).toBe(0)
})
