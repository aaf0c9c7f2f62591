import { spawn } from 'node:child_process'
import { appendFileSync, readFileSync, truncateSync } from 'node:fs'
import { expect, onTestFinished, test } from 'vitest'
import { copySessions } from '../../src/index.ts'
import { inNewSchema, onBackends, urls } from '../support/backends.js'
import { addConversation, addTurn, turns } from '../support/events.js'
import { frame, frames, lines, plainLog } from '../support/files.js'
import { pathOf, turnlog } from '../support/processes.js'
import { copyOfReference, hasReference } from '../support/reference.js'
import { logPath, openStore, putFile, scratch, storedEvents } from '../support/stores.js'

onBackends((newStore) => {
  test('a copy can be run again, catches up, and never overwrites a different log', async () => {
    const [from, to] = [await openStore(), await openStore(newStore())]
    const long = from.sessions.create('long')
    await addConversation(from, long, { turns: 3 })
    await from.sessions.flush(addTurn(from.sessions.create('taken')))
    putFile(logPath(from.root, 'broken', 'none'), `${plainLog('broken', [])}oops\n`)
    const theirs = addTurn(to.sessions.create('taken'), 'different')
    await to.sessions.release(theirs)

    const problems = expect.arrayContaining([
      expect.objectContaining({ sessionId: 'taken' }),
      expect.objectContaining({ sessionId: 'broken' }),
    ])
    expect(await copySessions(from, to)).toEqual({ copied: ['long'], unchanged: [], problems })
    expect(await copySessions(from, to, { ids: ['long'] })).toEqual({ copied: [], unchanged: ['long'], problems: [] })
    await from.sessions.flush(addTurn(long))
    expect(turnlog('copy', '--store', from.root, '--to', to.root)).toMatchObject({
      status: 1,
      stdout: 'Copied and verified: 1. Already there: 0.\n',
      stderr: expect.stringContaining('different session "taken"'),
    })
    expect([await storedEvents(to.root, 'long'), await storedEvents(to.root, 'taken')]).toEqual([
      long.events,
      theirs.events,
    ])
  })

  test('every command works, and tail -f prints what another process stores', async () => {
    const log = await openStore(newStore())
    const session = addTurn(log.sessions.create('chat'))
    await log.sessions.flush(session)
    const tail = spawn(process.execPath, [
      pathOf('dist/cli.js'),
      'tail',
      '-f',
      '-n',
      '2',
      '--json',
      'ch',
      '--store',
      log.root,
    ])
    onTestFinished(() => void tail.kill())
    let output = ''
    tail.stdout.on('data', (data) => (output += data))
    await expect.poll(() => output, { timeout: 20_000 }).toBe(lines(session.readEvents(7)))
    await log.sessions.release(addTurn(session))
    await expect.poll(() => output, { timeout: 20_000 }).toBe(lines(session.readEvents(7)))

    const commands = {
      'rename chat Named': 'Named',
      'fork ch --turn 1 --id kid': 'kid',
      ls: 'Named',
      'show ch': 'Hi there!',
      'cat ch': 'turn/end',
      'tail ch': 'session/title',
      'search there': 'kid',
      stats: 'p/m',
      'trace ch': 'kid',
    }
    for (const [words, shown] of Object.entries(commands)) {
      expect(turnlog(...words.split(' '), '--store', log.root), words).toMatchObject({
        status: 0,
        stderr: '',
        stdout: expect.stringContaining(shown),
      })
    }
  })

  test('a follower stops on abort and on close, and waits for a live session', async () => {
    const log = await openStore(newStore())
    const session = log.sessions.create('s')
    const [patient, aborted] = [
      log.sessions.follow('s', { from: 8 }),
      log.sessions.follow('s', { from: 99, signal: AbortSignal.timeout(30) }),
    ]
    const first = patient.next()
    await expect(aborted.next()).rejects.toMatchObject({ name: 'TimeoutError' })
    await log.sessions.flush(addTurn(session))
    expect((await first).value).toEqual(session.events[8])
    const next = patient.next()
    await log.close()
    expect((await next).done).toBe(true)
  })
})

test('a follower of a file waits out half a frame, and a write that was undone and made again', async () => {
  const { root, sessions } = await openStore()
  const batches = turns(3)
  const [head, first, second] = frames('s', batches)
  const path = putFile(logPath(root, 's'), Buffer.concat([head, first, second.subarray(0, -2)]))
  const seen = []
  for await (const event of sessions.follow('s')) {
    if (seen.push(event) === 27) break
    if (seen.length === 9) setTimeout(() => appendFileSync(path, second.subarray(-2)), 50)
    if (seen.length !== 18) continue
    truncateSync(path, readFileSync(path).length - second.length)
    appendFileSync(path, frame(lines([...batches[1], ...batches[2]])))
  }
  expect(seen).toEqual(batches.flat())
})

test.skipIf(!hasReference || !urls.postgres)(
  'the recorded logs go from files to SQLite to PostgreSQL and back unchanged, and resume on each',
  async () => {
    const locations = [
      copyOfReference('corpus/plain'),
      `sqlite:${scratch()}/s.db`,
      inNewSchema(urls.postgres),
      scratch(),
    ]
    const [original, ...copies] = await Promise.all(locations.map((location) => openStore(location)))
    for (const [index, to] of copies.entries())
      expect(await copySessions(copies[index - 1] ?? original, to)).toMatchObject({
        copied: { length: 77 },
        problems: [],
      })
    const found = async ({ query }, words) =>
      (await query.searchSessions({ query: words, limit: 100 })).items.map(({ header }) => header.id).sort()
    for (const copy of copies) {
      for (const words of ['file', '"the file"', 'tool* result', 'bash -c'])
        expect(await found(copy, words), words).toEqual(await found(original, words))
    }
    for (const { id } of await original.persistence.list()) {
      const expected = await original.persistence.readFrom(id, 0)
      for (const copy of copies)
        expect(JSON.stringify(await copy.persistence.readFrom(id, 0))).toBe(JSON.stringify(expected))
      const [messages, ...others] = await Promise.all(
        [original, ...copies].map(async ({ sessions }) => (await sessions.resume(id)).deriveMessages()),
      )
      expect(others).toEqual([messages, messages, messages])
    }
  },
)
