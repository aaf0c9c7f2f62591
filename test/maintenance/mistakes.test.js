import { expect, test } from 'vitest'
import { copySessions, open, pruneSessions, removeSessions, removeTenant, repairSession } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn, APPEND, userMessage } from '../support/events.js'
import { openStore } from '../support/stores.js'

test('a misspelt or mistyped argument is refused, and nothing is deleted', async () => {
  const log = await openStore()
  await log.sessions.release(addTurn(log.sessions.create('s', { meta: { tenant: 'a' } })))
  const mistakes = {
    'no option "dryrun"': () => pruneSessions(log, { before: Date.now() + 1e6, dryrun: true }),
    'removeSessions has no option "dryRun"': () => removeSessions(log, ['s'], { dryRun: true }),
    'removeTenant has no option "dryRun"': () => removeTenant(log, 'a', { dryRun: true }),
    'no option "dry"': () => repairSession(log, 's', { dry: true }),
    'an array of ids': () => removeSessions(log, 's'),
    'acquire has no option "tenant"': () => log.sessions.acquire('t', { tenant: 'a' }),
    'no option "cwd"': async () => log.sessions.create('t', { cwd: '/app' }),
    'lockWaitMs must be a number': () => log.sessions.acquire('t', { lockWaitMs: '100' }),
    'id must be a string': () => log.sessions.resume(undefined),
    'limit, cursor, not "tenant"': () => log.query.searchSessions({ query: 'hello', tenant: 'b' }),
    'a page has no option "cursor"': () => log.query.readTranscript('s', { limit: 1, cursor: 5 }),
    'no sqlite3: store': () => open('sqlite3:backup.db'),
  }
  for (const [words, call] of Object.entries(mistakes)) await expect(call()).rejects.toThrow(words)
  expect(await log.persistence.list()).toMatchObject([{ id: 's' }])
})

onBackends(
  (newStore) => {
    test('an image that names a blob keeps it, in a fork and in a copy', async () => {
      const [log, backup] = [await openStore(newStore()), await openStore()]
      const ref = await log.blobs.put('s', Buffer.from('pixels'))
      const attachment = { attachmentId: ref.$blob, mediaType: 'image/png', bytes: 6, width: 1, height: 1 }
      const session = log.sessions.create('s')
      session.append('user/message', { ...userMessage('look'), content: [{ type: 'image', attachment }] }, APPEND)
      await log.sessions.release(session)
      await log.sessions.release(await log.sessions.forkStored('s'))
      await removeSessions(log, ['s'])
      await copySessions(log, backup)
      expect(String(await backup.blobs.get(ref))).toBe('pixels')
    })

    test('removing an id that was never stored deletes what was put for it', async () => {
      const log = await openStore(newStore())
      const ref = await log.blobs.put('never', Buffer.from('an upload'))
      expect((await removeSessions(log, ['never'])).removed).toEqual(['never'])
      expect([await log.blobs.get(ref), await log.persistence.scan()]).toEqual([
        undefined,
        { sessions: [], problems: [] },
      ])
      expect((await removeSessions(log, ['never'])).problems).toMatchObject([{ reason: 'not-found' }])
    })
  },
  ['files', 'sqlite', 'postgres'],
)
