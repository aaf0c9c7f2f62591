import { describe, expect, test } from 'vitest'
import {
  assignTenant,
  copySessions,
  diagnose,
  exportBlobs,
  importSession,
  removeSessions,
  removeTenant,
  sessionTools,
} from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn, addUnfinishedTurn, turns } from '../support/events.js'
import { plainLog } from '../support/files.js'
import { logPath, openStore, putFile, scratch } from '../support/stores.js'
import { placesHolding } from '../support/traces.js'

const idsOf = (records) => records.map(({ header }) => header.id).sort()
const store = (log, id, prompt, meta) => log.sessions.release(addTurn(log.sessions.create(id, { meta }), prompt))

async function storeWithFile(log, id, text, meta) {
  const session = await log.sessions.acquire(id, { meta })
  const ref = await log.blobs.put(id, Buffer.from(text))
  addTurn(session, text).append('app/file', ref, { ignorable: true })
  await log.sessions.release(session)
  return ref
}

describe('a view', () => {
  test.each([undefined, null, '', 7, 'a\0', 'x'.repeat(257)])('is refused for %j', async (id) => {
    const log = await openStore()
    expect(() => log.tenant(id)).toThrow('a tenant must be')
  })

  test('reaches no other tenant and nothing that is shared, and closing it closes nothing', async () => {
    const log = await openStore()
    const view = log.tenant('a')
    expect(view.tenant('a').sessions.create('s').header.tenant).toBe('a')
    expect(() => view.tenant('b')).toThrow('cannot reach another')
    expect(() => view.sessions.create('t', { meta: { tenant: 'b' } })).toThrow("another's session")
    for (const call of [
      view.projections.register.bind(view.projections),
      view.titles.register.bind(view.titles),
      view.telemetry.onRecord,
    ])
      expect(() => call({})).toThrow('affects every tenant')
    await expect(view.telemetry.shutdown()).rejects.toThrow('affects every tenant')
    await expect(assignTenant(view, ['s'], 'a')).rejects.toThrow('affects every tenant')
    await view.close()
    await view.sessions.close()
    await log.sessions.flush(addTurn(log.sessions.get('s')))
  })

  test('hears only of its own sessions', async () => {
    const log = await openStore()
    const heard = new Set()
    for (const hook of ['session/created', 'session/event', 'session/flush', 'session/disposed'])
      log.tenant('a').sessions.on(hook, ({ id }) => heard.add(`${hook} ${id}`))
    log.tenant('a').projections.onChanged(({ id }) => heard.add(`changed ${id}`))
    for (const [id, tenant] of [['mine', 'a'], ['theirs', 'b'], ['nobodys']]) await store(log, id, 'hi', { tenant })
    expect([...heard].map((each) => each.split(' ')[1])).toEqual(Array(5).fill('mine'))
  })

  test('is not told of a damaged log that may be anyone’s, nor given a file that is not its own', async () => {
    const log = await openStore()
    putFile(logPath(log.root, 'broken'), 'junk')
    await store(log, 'nobodys')
    const view = log.tenant('a')
    expect([(await view.persistence.scan()).problems, (await diagnose(view)).faults]).toEqual([[], []])
    for (const call of [
      () => view.sessions.resume('broken'),
      () => view.persistence.inspect('broken'),
      () => view.persistence.inspect({ file: logPath(log.root, 'nobodys') }),
    ])
      await expect(call()).rejects.toMatchObject({ name: 'SessionNotFoundError' })
    expect((await removeSessions(view, ['broken'])).problems).toMatchObject([{ reason: 'not-found' }])
    expect((await log.persistence.scan()).problems).toHaveLength(1)
  })
})

onBackends((newStore) => {
  test('a tenant is kept by forks, and guards the operator’s acquire too', async () => {
    const log = await openStore(newStore())
    await store(log.tenant('a'), 's')
    expect((await log.sessions.forkStored('s', undefined, 'child')).header.tenant).toBe('a')
    expect(log.tenant('a').sessions.fork('child').header.tenant).toBe('a')
    await expect(log.sessions.acquire('s', { meta: { tenant: 'b' } })).rejects.toThrow('the id "s" is taken')
    expect((await log.sessions.acquire('s')).header.tenant).toBe('a')
  })

  test('a stranger neither waits for a session nor keeps its owner from it', async () => {
    const [log, other] = await Promise.all(
      Array(2)
        .fill(newStore())
        .map((location) => openStore(location, { lockWaitMs: 60_000 })),
    )
    const session = addUnfinishedTurn(await log.tenant('a').sessions.acquire('s'))
    for (const stage of ['not stored', 'stored']) {
      for (const each of stage === 'stored' ? [log, other] : [log]) {
        await expect(each.tenant('b').sessions.acquire('s')).rejects.toThrow('is taken')
        await expect(each.tenant('b').sessions.resume('s')).rejects.toThrow('was not found')
      }
      await log.sessions.flush(session)
    }
    await log.sessions.release(session)
    const squatter = log.tenant('b').sessions.create('s')
    expect((await log.tenant('a').sessions.acquire('s')).header.tenant).toBe('a')
    await expect(log.tenant('b').sessions.flush(squatter)).rejects.toThrow('is not live')
  })

  test('a blob is a tenant’s if it or the operator put it, and to quote a hash gives nothing', async () => {
    const log = await openStore(newStore())
    const [a, b] = [log.tenant('a'), log.tenant('b')]
    const ref = await storeWithFile(a, 's', 'the contract')
    const thief = addTurn(b.sessions.create('thief'))
    thief.append('app/file', ref, { ignorable: true })
    await b.sessions.release(thief)
    await b.sessions.release(await b.sessions.forkStored('thief'))
    await storeWithFile(b, 'other', 'its own')
    await removeSessions(b, ['other'])
    expect(await b.blobs.get(ref)).toBeUndefined()
    const [backup, file] = [await openStore(), `${scratch()}/thief.jsonl`]
    await copySessions(log, backup)
    await importSession(log, 'thief', { id: 'imported' })
    const found = [
      await backup.tenant('b').blobs.get(ref),
      await b.blobs.get(ref),
      await exportBlobs(log, 'thief', file),
    ]
    expect([...found, String(await backup.tenant('a').blobs.get(ref))]).toEqual([
      undefined,
      undefined,
      0,
      'the contract',
    ])

    await a.sessions.release(await a.sessions.forkStored('s', undefined, 'child'))
    await removeSessions(a, ['s'])
    expect(String(await a.blobs.get(ref))).toBe('the contract')
    await removeSessions(a, ['child'])
    expect(await log.blobs.get(ref)).toBeUndefined()
    expect(String(await b.blobs.get(await storeWithFile(log, 'by-operator', 'a gift', { tenant: 'b' })))).toBe('a gift')
  })

  test('removeTenant leaves no trace, waits for a running session, and can be run again', async () => {
    const location = newStore()
    const log = await openStore(location)
    const [a, b] = [log.tenant('a'), log.tenant('b')]
    await storeWithFile(a, 's', 'zebracorn')
    await a.labels.set('s', { project: 'zebracorn' })
    await a.blobs.put('never-stored', Buffer.from('zebracorn upload'))
    const [shared] = [await storeWithFile(b, 'theirs', 'both have it'), await storeWithFile(a, 't', 'both have it')]
    await log.query.updateIndex()
    const running = await a.sessions.forkStored('s')
    expect(await removeTenant(log, 'a')).toMatchObject({ problems: [{ sessionId: running.id, reason: 'locked' }] })
    await a.sessions.release(running)
    expect(await removeTenant(a, 'a')).toEqual({ removed: [running.id], subagents: [], forks: [], problems: [] })
    expect(await removeTenant(log, 'a')).toEqual({ removed: [], subagents: [], forks: [], problems: [] })
    expect(await placesHolding(location, 'zebracorn')).toEqual([])
    expect([await a.blobs.get(shared), String(await b.blobs.get(shared))]).toEqual([undefined, 'both have it'])
    expect(idsOf((await b.query.searchSessions({ query: 'both' })).items)).toEqual(['theirs'])
  })

  test('an assigned session takes its events, files, labels and search along, and its fork keeps its own', async () => {
    const log = await openStore(newStore())
    const a = log.tenant('a')
    const ref = await storeWithFile(log, 's', 'okapi')
    await log.labels.set('s', { pinned: 'yes' })
    await log.sessions.release(await log.sessions.forkStored('s', undefined, 'child'))
    await store(log.tenant('b'), 'theirs')
    await log.query.updateIndex()
    const [{ events }, before] = [await log.persistence.inspect('s'), (await log.query.pageSessions()).items.at(-1)]

    expect(await assignTenant(log, ['s', 'theirs', 'absent'], 'a')).toMatchObject({
      assigned: ['s'],
      problems: [{ sessionId: 'theirs' }, { reason: 'not-found' }],
    })
    expect(await assignTenant(log, ['s'], 'a')).toEqual({
      assigned: [],
      unchanged: ['s'],
      forks: ['child'],
      problems: [],
    })
    expect((await a.persistence.inspect('s')).events).toEqual(events)
    expect((await a.query.pageSessions()).items).toEqual([{ ...before, header: { ...before.header, tenant: 'a' } }])
    expect([idsOf((await a.query.searchSessions({ query: 'okapi' })).items), String(await a.blobs.get(ref))]).toEqual([
      ['s'],
      'okapi',
    ])
    await removeTenant(log, 'a')
    expect(String(await log.blobs.get(ref))).toBe('okapi')
    await removeSessions(log, ['child'])
    expect(await log.blobs.get(ref)).toBeUndefined()
  })

  test('copying and importing keep a tenant, give one to a session with none, and never change one', async () => {
    const [from, to] = [await openStore(), await openStore(newStore())]
    const ref = await storeWithFile(from.tenant('a'), 'of-a', 'a file')
    await store(from.tenant('b'), 'of-b')
    await from.labels.set('of-a', { $blob: '0'.repeat(64) })
    await store(from, 'nobodys')
    expect(await copySessions(from.tenant('a'), to)).toEqual({ copied: ['of-a'], unchanged: [], problems: [] })
    expect(String(await to.tenant('a').blobs.get(ref))).toBe('a file')
    expect(await copySessions(from, to.tenant('a'))).toMatchObject({
      copied: ['nobodys'],
      unchanged: ['of-a'],
      problems: [{ sessionId: 'of-b' }],
    })
    await importSession(to.tenant('a'), { file: putFile(`${scratch()}/log.jsonl`, plainLog('imported', turns(1)[0])) })
    await expect(importSession(to.tenant('a'), { file: logPath(from.root, 'of-b') })).rejects.toThrow(
      "another's session",
    )
    expect(idsOf(await to.tenant('a').query.listSessions())).toEqual(['imported', 'nobodys', 'of-a'])
  })

  test('the model’s tools stay in their caller’s tenant, whatever the cwd', async () => {
    const log = await openStore(newStore())
    for (const cwd of ['/app', undefined])
      for (const tenant of ['a', 'b', undefined]) await store(log, `${tenant}${cwd ?? ''}`, 'needle', { tenant, cwd })
    const reached = async (query, caller) => {
      const tools = Object.fromEntries(sessionTools(query, caller).map(({ name, execute }) => [name, execute]))
      await expect(tools.session_event_read({ session_id: 'b/app', seq: 2 })).rejects.toThrow('no such session')
      return (await tools.session_search({ query: 'needle' })).match(/(?<=^Session ")[^"]+/gm)
    }
    const inSession = (meta) => reached(log.query, log.sessions.create(undefined, { meta }))
    expect(await inSession({ tenant: 'a', cwd: '/app' })).toEqual(['a/app'])
    expect(await inSession({ tenant: 'a' })).toEqual(['a'])
    expect(await inSession({ cwd: '/app' })).toEqual(['undefined/app'])
    expect(await reached(log.query, { cwd: '/app' })).toEqual(['undefined/app'])
    expect(await reached(log.tenant('a').query, {})).toEqual(['a'])
  })
})
