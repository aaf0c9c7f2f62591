import { expect, test } from 'vitest'
import { onBackends } from '../support/backends.js'
import { isThorough } from '../support/effort.js'
import { addTurn } from '../support/events.js'
import { turnlog } from '../support/processes.js'
import { inStore } from '../support/stores.js'

onBackends(
  (newStore, backend) =>
    test.runIf(isThorough || backend === 'sqlite')(
      'commands work as one tenant, and label, assign, count and delete by tenant',
      { timeout: 60_000 },
      async () => {
        const location = newStore()
        for (const command of ['migrate', 'migrate', 'doctor'])
          expect(turnlog(command, '--store', location).status).toBe(0)
        await inStore(location, async (log) => {
          for (const [id, tenant] of [['old'], ['b1', 'b'], ['a1', 'a'], ['a2', 'a']])
            await log.sessions.release(addTurn(log.sessions.create(id, { meta: { tenant } }), 'needle'))
        })
        const run = (...args) => turnlog(...args, '--store', location)
        const json = (...args) => JSON.parse(run(...args, '--json').stdout)
        const listed = (...args) => json('ls', ...args).map(({ id }) => id)
        expect([listed('--tenant', 'a'), listed('--tenant', 'a', '--limit', '1'), listed('--limit', '3')]).toEqual([
          ['a2', 'a1'],
          ['a2'],
          ['a2', 'a1', 'b1'],
        ])
        expect(json('search', 'needle', '--tenant', 'b').map(({ sessionId }) => sessionId)).toEqual(['b1'])
        expect(run('show', 'b', '--tenant', 'a')).toMatchObject({
          status: 1,
          stderr: expect.stringContaining('no session'),
        })
        expect(run('ls', '--tenant', '')).toMatchObject({ status: 1, stdout: '' })

        expect(run('label', 'a1', 'x=1', 'y=a=\x1b').stdout).toBe('x=1\ny=a=\\u001b\n')
        expect([json('label', 'a1', '--remove', 'y'), listed('--label', 'x=1', '--limit', '5')]).toEqual([
          { x: '1' },
          ['a1'],
        ])
        expect(run('assign', 'old', 'b1', '--tenant', 'a')).toMatchObject({
          status: 1,
          stdout: expect.stringContaining('Assigned: 1.'),
        })
        expect(json('stats', '--by', 'tenant').map(({ tenant, sessions }) => [tenant, sessions])).toEqual([
          ['a', 3],
          ['b', 1],
        ])

        for (const args of [
          ['--all', '--yes'],
          ['--tenant', 'a', '--yes'],
          ['--tenant', 'a', '--all'],
        ])
          expect(run('rm', ...args).status).toBe(1)
        expect(run('rm', 'gone', 'a2', '--yes')).toMatchObject({ status: 1, stdout: 'deleted a2\n' })
        expect([json('rm', '--tenant', 'a', '--all', '--yes').removed.sort(), listed()]).toEqual([
          ['a1', 'old'],
          ['b1'],
        ])
      },
    ),
  ['files', 'sqlite', 'postgres'],
)
