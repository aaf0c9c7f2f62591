import { randomBytes } from 'node:crypto'
import { readdirSync, rmSync, writeFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { copySessions, removeSessions } from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { isThorough } from '../support/effort.js'
import { addTurn } from '../support/events.js'
import { pathOf, runNode, turnlog } from '../support/processes.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { inStore, openStore, scratch } from '../support/stores.js'

/** Sends a file, and gives the files that the model then sees. */
async function send(log, id, data) {
  const model = scriptedModel([[says('ok')]])
  const content = data ? [{ type: 'file', mediaType: 'application/pdf', data }] : 'more'
  await crashSafe(log, id).generateText({ model, messages: [{ role: 'user', content }] })
  const parts = model.prompts[0].flatMap((message) => message.content)
  return parts.flatMap(({ data: file, text }) =>
    file ? [Buffer.from(file.data)] : text.startsWith('[') ? 'missing' : [],
  )
}

onBackends((newStore) => {
  test('a file goes with a copy, stays for a fork and for another holder, and goes with the last of them', async () => {
    const [source, log] = [await openStore(), await openStore(newStore())]
    const [shared, later] = [randomBytes(3000), randomBytes(10)]
    await send(source, 's', shared)
    expect((await copySessions(source, log)).problems).toEqual([])
    const fork = await log.sessions.forkStored('s')
    await log.sessions.release(fork)
    await send(log, 's', later)
    const refs = [await log.blobs.put('s', shared), await log.blobs.put('s', later)]
    const left = () => Promise.all(refs.map((ref) => log.blobs.get(ref)))
    await removeSessions(log, ['s'])
    expect([await send(log, fork.id), await left()]).toEqual([[shared], [shared, undefined]])
    await send(log, 'other', shared)
    await removeSessions(log, [fork.id])
    expect(await left()).toEqual([shared, undefined])
    await removeSessions(log, ['other'])
    expect(await left()).toEqual([undefined, undefined])
  })

  test('an empty file is a file, and a hash is never a path', async () => {
    const { blobs } = await openStore(newStore())
    expect(await blobs.get(await blobs.put('s', new Uint8Array()))).toEqual(Buffer.alloc(0))
    await expect(blobs.get({ $blob: '../x' })).rejects.toThrow('not the hash')
  })
})

test('each form of one file is stored once, and a damaged one is never sent', async () => {
  const [log, bytes] = [await openStore(), randomBytes(99)]
  const base64 = bytes.toString('base64')
  const forms = [
    new Uint8Array(bytes).buffer,
    base64,
    `data:application/pdf;base64,${base64}`,
    { type: 'data', data: bytes },
  ]
  for (const form of forms) await send(log, 's', form)
  const [hash, ...others] = readdirSync(`${log.root}/.blobs`).filter((name) => name.length === 64)
  expect([await send(log, 's'), others]).toEqual([forms.map(() => bytes), []])
  writeFileSync(`${log.root}/.blobs/${hash}`, 'rotten')
  expect(await send(log, 's')).toEqual(forms.map(() => 'missing'))
  expect((await copySessions(log, await openStore())).problems[0].message).toContain('without 1 of its files')
})

test('export and import carry files in a folder beside the log', async () => {
  const [log, target, file, bytes] = [await openStore(), scratch(), `${scratch()}/s.jsonl`, randomBytes(99)]
  await send(log, 's', bytes)
  expect(turnlog('export', 's', '-o', file, '--store', log.root).stderr).toContain('s.jsonl.blobs')
  expect(turnlog('import', file, '--store', target)).toMatchObject({ status: 0, stderr: '' })
  expect(await send(await openStore(target), 's')).toEqual([bytes])
  rmSync(`${file}.blobs`, { recursive: true })
  expect(turnlog('import', file, '--store', scratch()).stderr).toContain('1 of its files')
})

test.runIf(isThorough)('a deletion that is killed anywhere leaves no file without its session', async () => {
  let kills = 0
  for (let signal = 'SIGKILL'; signal; kills++) {
    const root = scratch()
    const ref = await inStore(
      root,
      (log) => (addTurn(log.sessions.create('s')), log.blobs.put('s', Buffer.from('private'))),
    )
    ;({ signal } = runNode([pathOf('test/programs/killed-maintenance.js'), root, 'rm', String(kills)]))
    await inStore(root, async (log) => {
      await removeSessions(log, ['s'], { force: true })
      expect([await log.persistence.list(), await log.blobs.get(ref)]).toEqual([[], undefined])
    })
  }
  expect(kills).toBeGreaterThan(2)
})
