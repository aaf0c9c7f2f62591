// Calls everything that a view offers with what belongs to others, and again with what belongs to nobody. The two
// outcomes must be the same, and nothing of the others' may change.
import { Agent } from '@openai/agents-core'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import * as turnlog from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { crashSafe as crashSafeAgents } from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn, addUnfinishedTurn, turns } from '../support/events.js'
import * as agents from '../support/scripted-agents.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { openStore, scratch } from '../support/stores.js'

const SECRET = 'xylophone'
const CWD = '/app'
const KINDS = ['idle', 'running-here', 'running-there', 'appending', 'crashed', 'fork', 'nobodys']

const drain = async (iterable) => {
  const items = []
  for await (const item of iterable) items.push(item)
  return items
}
const tool = (name, input) => (v, t) =>
  turnlog
    .sessionTools(v.query, { cwd: CWD })
    .find((each) => each.name === name)
    .execute(input(t))
const agent = () => new Agent({ name: 'a', model: new agents.ScriptedModel([[agents.says('ok')]]) })
const byId = ({ id }) => [{ kind: 'id', values: [id] }]

/** Each is given the view, and a target's `id`, `header`, `seq`, `ref` and cursors. */
const READS_AND_CHANGES = {
  'sessions.get': (v, t) => v.sessions.get(t.id),
  'sessions.list': (v) => v.sessions.list(),
  'sessions.resume': (v, t) => v.sessions.resume(t.id),
  'sessions.fork': (v, t) => v.sessions.fork(t.id, t.seq),
  'sessions.forkStored': (v, t) => v.sessions.forkStored(t.id, t.seq),
  'sessions.follow': (v, t) => v.sessions.follow(t.id, { from: t.seq }).next(),
  'persistence.append': (v, t) => v.persistence.append(t.id, [{ type: 'plan/mode', seq: t.seq, time: 1, data: {} }]),
  'persistence.load': (v, t) => v.persistence.load(t.id),
  'persistence.inspect': (v, t) => v.persistence.inspect(t.id),
  'persistence.readFrom': (v, t) => v.persistence.readFrom(t.id, t.seq),
  'persistence.prepare': (v, t) => v.persistence.prepare(t.id),
  'persistence.readRaw': (v, t) => v.persistence.readRaw(t.id),
  'persistence.locate': (v, t) => v.persistence.locate(t.header),
  'persistence.scan': (v) => v.persistence.scan(),
  'persistence.listSnapshots': (v) => v.persistence.listSnapshots(),
  'persistence.list': (v) => v.persistence.list(),
  'blobs.get': (v, t) => v.blobs.get(t.ref),
  'blobs.put': (v, t) => v.blobs.put(t.id, Buffer.from('mine')),
  'projections.cachedSnapshot': (v, t) =>
    [t.header, { ...t.header, tenant: 'me' }].map((each) => v.projections.cachedSnapshot(each)),
  'projections.coldSnapshot': (v, t) => v.projections.coldSnapshot(t.id),
  'titles.rename': (v, t) => v.titles.rename(t.id, 'Mine now'),
  'labels.get': (v, t) => v.labels.get(t.id),
  'labels.set': (v, t) => v.labels.set(t.id, { project: null }),
  'query.sessionsWithEach': async (v, t) =>
    (await v.query.sessionsWithEach([[{ terms: [SECRET.toLowerCase()], isPrefix: false }]])).map((ids) =>
      ids.has(t.id),
    ),
  'query.listSessions': (v) => v.query.listSessions(),
  'query.filterSessions': (v, t) => v.query.filterSessions(byId(t)),
  'query.summarizeSessions': (v, t) => v.query.summarizeSessions(byId(t)),
  'query.pageSessions': async (v, t) => [
    await v.query.pageSessions({ parent: t.id }),
    await v.query.pageSessions({ cursor: t.pageCursor, labels: { project: SECRET } }),
  ],
  'query.totals': (v, t) => v.query.totals(byId(t)),
  'query.totalsWithSubagents': (v, t) => v.query.totalsWithSubagents(t.id),
  'query.totalsByTenant': (v) => v.query.totalsByTenant(),
  'query.readSession': (v, t) => v.query.readSession(t.id),
  'query.readSurface': (v, t) => v.query.readSurface(t.id),
  'query.readTranscript': (v, t) => v.query.readTranscript(t.id, { limit: 2, before: t.seq }),
  'query.listEvents': (v, t) => v.query.listEvents(t.id),
  'query.filterEvents': (v, t) => v.query.filterEvents(t.id, []),
  'query.readEvent': (v, t) => v.query.readEvent({ sessionId: t.id, seq: t.seq }),
  'query.readTitle': (v, t) => v.query.readTitle(t.id),
  'query.readTitleSnapshot': (v, t) => v.query.readTitleSnapshot(t.id),
  'query.readTitleSnapshots': async (v, t) =>
    (await v.query.readTitleSnapshots([t.id])).map(({ reason, value }) => value ?? reason.message),
  'query.traceSession': async (v, t) => [
    await v.query.traceSession('child-of-theirs'),
    await v.query.traceSession(t.id).catch(String),
  ],
  'query.traceEvent': (v, t) => v.query.traceEvent({ sessionId: t.id, seq: t.seq }),
  'query.searchSessions': async (v, t) => [
    await v.query.searchSessions({ query: SECRET, limit: 1, cursor: t.searchCursor }),
    await v.query.searchSessions({ query: SECRET, sessionFilters: byId(t) }),
  ],
  'query.searchEvents': (v, t) => v.query.searchEvents({ sessionId: t.id, query: SECRET }),
  'query.updateIndex': (v) => v.query.updateIndex(),
  session_search: tool('session_search', (t) => ({ query: SECRET, session_ids: [t.id] })),
  session_event_search: tool('session_event_search', (t) => ({ query: SECRET, session_id: t.id })),
  session_trace: tool('session_trace', (t) => ({ session_id: t.id })),
  session_event_trace: tool('session_event_trace', (t) => ({ session_id: t.id, seq: t.seq })),
  session_event_read: tool('session_event_read', (t) => ({ session_id: t.id, seq: t.seq })),
  'chat.load': async (v, t) => [
    await crashSafe(v, t.id).load(),
    await crashSafe(v, t.id).load({ limit: 1, before: t.seq }),
  ],
  'chat.reconnect': (v, t) => drain(crashSafe(v, t.id).reconnect(t.seq)),
  'agents.getItems': (v, t) => crashSafeAgents(v, t.id).session.getItems(),
  'agents.paused': (v, t) => crashSafeAgents(v, t.id).paused(agent()),
  copySessions: async (v, t) => turnlog.copySessions(v, await openStore(), { ids: [t.id] }),
  diagnose: async (v, t) => [await turnlog.diagnose(v), await turnlog.diagnose(v, { refs: [t.id] }).catch(String)],
  exportBlobs: (v, t) => turnlog.exportBlobs(v, t.id, `${scratch()}/out`),
  exportSession: (v, t) => drain(turnlog.exportSession(v, t.id, { format: 'jsonl' })),
  importSession: (v, t) => turnlog.importSession(v, t.id, { id: 'imported' }),
  moveSession: (v, t) => turnlog.moveSession(v, t.id, '/elsewhere', { force: true }),
  pruneSessions: (v) => turnlog.pruneSessions(v, { before: Date.now() + 1e6, dryRun: true }),
  removeSessions: (v, t) => turnlog.removeSessions(v, [t.id], { force: true }),
  removeTenant: (v) => turnlog.removeTenant(v, 'them'),
  assignTenant: (v, t) => turnlog.assignTenant(v, [t.id], 'me'),
  repairSession: (v, t) => turnlog.repairSession(v, t.id, { force: true }),
  vacuum: (v, t) => turnlog.vacuum(v, { ids: [t.id], force: true }),
}

async function storeNew(view, session) {
  session.append('plan/mode', {})
  await view.sessions.release(session)
}

/** These would create the session, so they may say that its id is taken. */
const CREATIONS = {
  'sessions.acquire': (v, t) => v.sessions.acquire(t.id, { meta: { cwd: CWD } }),
  'sessions.create': (v, t) => storeNew(v, v.sessions.create(t.id, { meta: { cwd: CWD }, seed: t.events })),
  'sessions.enter': (v, t) => {
    const session = v.sessions.prepare(t.id, { meta: { cwd: CWD } })
    v.sessions.enter(session)
    return storeNew(v, session)
  },
  'persistence.create': (v, t) => v.persistence.create({ id: t.id }),
  'forkStored as a child': (v, t) => v.sessions.forkStored('mine', undefined, t.id),
  'importSession under an id': (v, t) => turnlog.importSession(v, 'mine', { id: t.id }),
  'chat.generateText': (v, t) =>
    crashSafe(v, t.id).generateText({ model: scriptedModel([[says('ok')]]), prompt: 'hi' }),
  'chat.streamText': (v, t) => crashSafe(v, t.id).streamText({ model: scriptedModel([[says('ok')]]), prompt: 'hi' }),
  'agents.run': (v, t) => crashSafeAgents(v, t.id).run(agent(), 'hi'),
  'agents.clearSession': (v, t) => crashSafeAgents(v, t.id).session.clearSession(),
}

/** They take a `Session`, a listener or plain values, none of which a tenant's request can name, or they are internal. */
const TAKE_NO_NAME =
  `sessions.on sessions.prepare sessions.announce sessions.flush sessions.release sessions.close persistence.idle
  persistence.supportsRawArtifacts blobs.retain projections.register projections.onChanged projections.snapshot projections.checkpoint
  projections.stateOf projections.ready projections.viewCheckpoint projections.restoreFloor projections.restore projections.write
  projections.summaryUnits projections.summaryFold titles.get titles.refresh titles.register titles.settled titles.beforeRequest
  titles.storeFallback titles.requestStarted query.forCaller query.summarizeEach`.split(/\s+/)

test('every method of a view is tried here', async () => {
  const view = (await openStore()).tenant('me')
  const methods = ['sessions', 'persistence', 'blobs', 'projections', 'titles', 'labels', 'query'].flatMap((part) =>
    Object.getOwnPropertyNames(Object.getPrototypeOf(view[part])).flatMap((name) =>
      name === 'constructor' ? [] : `${part}.${name}`,
    ),
  )
  expect(
    methods.filter((name) => !(name in READS_AND_CHANGES || name in CREATIONS || TAKE_NO_NAME.includes(name))),
  ).toEqual([])
})

async function storeOfOthers(location) {
  const [log, there] = [await openStore(location), await openStore(location)]
  const them = log.tenant('them')
  const ref = await them.blobs.put('idle', Buffer.from(SECRET))
  const begin = (view, id) => {
    const session = addTurn(view.sessions.create(id, { meta: { cwd: CWD } }), `${SECRET} prompt`)
    session.append('app/file', ref, { ignorable: true })
    return session
  }
  await them.sessions.release(begin(them, 'idle'))
  await them.labels.set('idle', { project: SECRET })
  await them.sessions.release(await them.sessions.forkStored('idle', undefined, 'fork'))
  await them.sessions.release(addUnfinishedTurn(begin(them, 'crashed')))
  await them.sessions.release(begin(them, 'parent'))
  await log.sessions.release(begin(log, 'nobodys'))
  await log.sessions.flush(addUnfinishedTurn(begin(them, 'running-here')))
  await there.sessions.flush(addUnfinishedTurn(begin(there.tenant('them'), 'running-there')))
  await them.persistence.create({ id: 'appending', cwd: CWD })
  await them.persistence.append('appending', turns(1)[0].slice(0, 4))

  const me = log.tenant('me')
  await storeNew(me, me.sessions.create('mine', { meta: { cwd: CWD } }))
  await storeNew(me, me.sessions.create('child-of-theirs', { meta: { cwd: CWD, parentSession: 'parent' } }))
  const cursors = {
    pageCursor: (await them.query.pageSessions({ limit: 1 })).nextCursor,
    searchCursor: (await them.query.searchSessions({ query: SECRET, limit: 1 })).nextCursor,
  }
  const theirs = async () => ({
    logs: await Promise.all(KINDS.map((id) => there.persistence.readFrom(id, 0))),
    states: (await there.query.summarizeSessions([{ kind: 'id', values: KINDS }])).map(({ header, state }) => [
      header.id,
      state,
    ]),
    found: (await them.query.searchSessions({ query: SECRET })).items.map(({ header }) => header.id).sort(),
    file: String(await them.blobs.get(ref)),
  })
  return { log, me, ref, cursors, theirs }
}

async function outcomeOf(call, view, target) {
  const outcome = await (async () => call(view, target))().catch(({ name, code, message }) => ({ name, code, message }))
  return String(JSON.stringify(outcome)).replaceAll(target.id, 'ID')
}

onBackends(
  (newStore) =>
    test('what is another’s is as if it were not there', { timeout: 120_000 }, async () => {
      const { log, me, ref, cursors, theirs } = await storeOfOthers(newStore())
      const before = await theirs()
      const calls = Object.keys({ ...READS_AND_CHANGES, ...CREATIONS })
      const tries = fc.tuple(fc.constantFrom(...calls), fc.constantFrom(...KINDS), fc.nat(12))
      const everyPair = calls.flatMap((name) => KINDS.map((id) => [[name, id, 2]]))
      const check = async ([name, id, seq]) => {
        const { meta: header, events } = before.logs[KINDS.indexOf(id)]
        const target = { id, header, events, seq, ref, ...cursors }
        if (name in CREATIONS) {
          expect(await outcomeOf(CREATIONS[name], me, target)).toMatch(
            /the id \\"ID\\" is taken; use another"|"session \\"ID\\" already exists"/,
          )
          return
        }
        const absent = { ...target, id: 'absent', header: { ...header, id: 'absent' }, ref: { $blob: '0'.repeat(64) } }
        const [foreign, missing] = [
          await outcomeOf(READS_AND_CHANGES[name], me, target),
          await outcomeOf(READS_AND_CHANGES[name], me, absent),
        ]
        expect(foreign).not.toMatch(new RegExp(`${SECRET}|"tenant":"them"`))
        expect(foreign.replaceAll('"ID"', '"idle"')).toBe(missing.replaceAll(id, 'ID').replaceAll('"ID"', '"idle"'))
        // What was put for an absent id is the tenant's own, and a removal would report it.
        if (name === 'blobs.put') await turnlog.removeSessions(me, ['absent'])
      }
      await fc.assert(fc.asyncProperty(tries, check), {
        examples: everyPair,
        numRuns: everyPair.length + 60,
        endOnFailure: true,
      })
      expect(await theirs()).toEqual(before)
      expect((await turnlog.pruneSessions(me, { before: Date.now() + 1e6 })).removed.sort()).toEqual([
        'child-of-theirs',
        'mine',
      ])
      expect((await turnlog.removeTenant(log, 'me')).problems).toEqual([])
      expect(await theirs()).toEqual(before)
    }),
  ['files', 'sqlite', 'postgres'],
)
