// Interleavings that the model test can only hit by chance, each forced here.
import { expect, test } from 'vitest'
import { diagnose, moveSession } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn } from '../support/events.js'
import { openStore, putFile, storedEvents } from '../support/stores.js'

const BACKENDS = ['files', 'sqlite', 'postgres']

onBackends((newStore) => {
  test('a fork that adds no event to its parent’s can be read and continued', async () => {
    const log = await openStore(newStore())
    await log.sessions.release(addTurn(log.sessions.create('parent')))
    await log.sessions.release(await log.sessions.forkStored('parent', undefined, 'child'))
    await log.sessions.release(await log.sessions.forkStored('child', undefined, 'grandchild'))
    expect(await storedEvents(log.root, 'grandchild')).toEqual(await storedEvents(log.root, 'child'))
    await log.sessions.release(addTurn(await log.sessions.resume('grandchild')))
  })
}, BACKENDS)

test('a move takes the place of a folder that a killed process left', async () => {
  const log = await openStore()
  await log.sessions.release(addTurn(log.sessions.create('s', { meta: { cwd: '/old' } })))
  putFile(`${log.root}/--new--/s/turnlog.lock`, '')
  putFile(`${log.root}/--new--/s/session.jsonl.zstd.0123456789ab.tmp`, 'half')
  await moveSession(log, 's', '/new')
  expect((await diagnose(log)).faults).toEqual([])
})
