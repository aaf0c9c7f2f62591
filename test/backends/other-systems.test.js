import fs from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { eraseText, moveSession, removeSessions, repairSession, vacuum } from '../../src/index.ts'
import { addTurn } from '../support/events.js'
import { systemError } from '../support/failing-disk.js'
import { logPath, openStore, scratch, storedEvents } from '../support/stores.js'
import { windowsDisk } from '../support/windows-disk.js'

describe.runIf(process.platform === 'linux')("by Windows' rules", () => {
  async function stored(options) {
    const disk = windowsDisk()
    const log = await openStore(scratch(), { fileSystem: disk, compression: 'none', ...options })
    await log.sessions.release(addTurn(addTurn(log.sessions.create('s'), 'a secret')))
    return { disk, log, path: logPath(log.root, 's', 'none') }
  }

  test('a torn log is resumed', async () => {
    const { disk, log, path } = await stored()
    fs.appendFileSync(path, '{"type":"turn/st')
    await log.sessions.release(addTurn(await log.sessions.resume('s')))
    expect([(await storedEvents(log.root, 's')).at(-1).data.turn, disk.refused]).toEqual([3, []])
  })

  test('a write that fails is cut off and made again', async () => {
    const { disk, log } = await stored()
    const session = await log.sessions.resume('s')
    await log.sessions.flush(session)
    vi.spyOn(disk, 'sync').mockRejectedValueOnce(systemError('EIO'))
    await expect(log.sessions.flush(addTurn(session))).rejects.toThrow('EIO')
    await log.sessions.release(session)
    expect([await storedEvents(log.root, 's'), disk.refused]).toEqual([session.events, []])
  })

  test('a log is repaired, erased from, vacuumed, moved and deleted', async () => {
    const { disk, log, path } = await stored()
    fs.writeFileSync(path, fs.readFileSync(path, 'utf8').replace('{"type":"step/end"', '{"type:"step/end"'))
    await repairSession(log, 's', { force: true })
    await log.blobs.put('s', Buffer.from('bytes'))
    expect(await eraseText(log, 's', 'a secret')).toMatchObject({ problems: [] })
    expect(await vacuum(log)).toMatchObject({ problems: [] })
    await moveSession(log, 's', '/elsewhere')
    await log.sessions.release(addTurn(await log.sessions.resume('s')))
    expect(await removeSessions(log, ['s'])).toMatchObject({ removed: ['s'], problems: [] })
    expect([fs.readdirSync(join(log.root, '--elsewhere--')), disk.refused]).toEqual([[], []])
  })

  test('a rewrite waits for a reader that has the log open', async () => {
    const { disk, log, path } = await stored()
    const fd = fs.openSync(path, 'r')
    const erasing = eraseText(log, 's', 'a secret')
    await vi.waitFor(() => expect(disk.refused).toContain('rename'), 4000)
    fs.closeSync(fd)
    expect(await erasing).toMatchObject({ problems: [] })
    expect(fs.readFileSync(path, 'utf8')).not.toContain('a secret')
  })

  test.each(['con', 'NUL.txt', 'Lpt1', 'end.'])('the id %s is refused', async (id) => {
    const { log } = await stored()
    await expect(log.sessions.acquire(id)).rejects.toThrow('cannot name a folder on Windows')
    expect((await log.sessions.acquire(`x${id}x`)).id).toBe(`x${id}x`)
  })
})

// A link stands in for the second spelling of a name.
test.each([undefined, '/another'])('where names ignore case, so do new ids, also with the cwd %s', async (cwd) => {
  const log = await openStore()
  await log.sessions.release(addTurn(log.sessions.create('Chat')))
  const before = await storedEvents(log.root, 'Chat')
  fs.symlinkSync('Chat', dirname(logPath(log.root, 'chat')))
  await expect(log.sessions.acquire('chat', { meta: { cwd } })).rejects.toThrow('differs only by case')
  await expect(log.persistence.inspect('chat')).rejects.toMatchObject({ name: 'SessionNotFoundError' })
  expect(await removeSessions(log, ['chat'])).toMatchObject({ removed: [] })
  expect(await storedEvents(log.root, 'Chat')).toEqual(before)
})
