import { deepStrictEqual as same, notStrictEqual as differ, ok, rejects } from 'node:assert'
import type { SessionEvent } from '../events/event.ts'
import type { Turnlog } from '../open.ts'
import { Session } from '../session/session.ts'
import { type Checks, named, storedIn } from './check.ts'
import { addTurn, noise, say, summarise } from './samples.ts'

async function addLongHistory({ sessions }: Turnlog, session: Session, turns: number): Promise<SessionEvent[]> {
  const events: SessionEvent[] = []
  const stop = sessions.on('session/event', (_, event) => events.push(event))
  for (let turn = 1; turn <= turns; turn++) {
    await sessions.flush(addTurn(session, noise(60_000)))
    if (turn % 5 === 0) summarise(session)
  }
  stop()
  return events
}

/** Writing, reading and locking, which every backend provides. */
export const LOG_CHECKS: Checks = {
  async 'a session is stored with its first event, and reads back exactly'(first, second) {
    const meta = {
      cwd: '/a b',
      createdAt: 5,
      parentSession: 'p',
      seedLength: 0,
      origin: 'subagent',
      delegationDepth: 2,
      agentPreset: 'x',
    } as const
    const session = first.sessions.create(`it's "é" /;--`, { meta })
    await first.sessions.flush(session)
    same(await second.persistence.list(), [])
    addTurn(session).append('plan/mode', JSON.parse('{"z":1,"a":"\\u0000\\ud800","__proto__":{"n":1e300}}'))
    await first.sessions.flush(session)
    same(await second.persistence.list(), [session.header])
    same(JSON.stringify(await storedIn(second, session.id)), JSON.stringify(session.events))
    same((await second.persistence.readFrom(session.id, 5)).events, session.readEvents(5))
    await rejects(second.persistence.readFrom('absent', 0), named('SessionNotFoundError'))
    await rejects(second.sessions.resume('absent\0'), named('SessionNotFoundError'))
  },

  async 'the revision changes with the log, and only then'(first, second) {
    const revision = async (): Promise<string | undefined> => (await second.persistence.listSnapshots())[0]?.revision
    const session = addTurn(first.sessions.create('s'))
    await first.sessions.flush(session)
    const before = await revision()
    await second.persistence.inspect('s')
    same(await revision(), before)
    await first.sessions.flush(addTurn(session))
    differ(await revision(), before)
  },

  async 'a session has one writer, and its open turn is running until it is released'(first, second) {
    const session = addTurn(await first.sessions.acquire('s'), 'go', { crash: true })
    await rejects(second.sessions.resume('s'), named('SessionLockedError'))
    await first.sessions.flush(session)
    await rejects(second.persistence.load('s'), named('SessionLockedError'))
    same((await second.persistence.inspect('s')).events, session.events)
    same((await second.query.summarizeSessions())[0]?.state, 'running')
    await first.sessions.release(session)
    same((await second.query.summarizeSessions())[0]?.state, 'crashed')
    same((await second.sessions.resume('s')).recovery?.closers.length, 3)
    same(
      (await storedIn(first, 's')).slice(session.seq, session.seq + 3).map(({ type }) => type),
      ['tool/result', 'step/end', 'turn/end'],
    )
  },

  async 'a stored id is never overwritten'(first, second) {
    const session = addTurn(first.sessions.create('s'))
    await first.sessions.release(session)
    await rejects(second.persistence.create(session.header), named('SessionExistsError'))
    await rejects(second.sessions.flush(addTurn(second.sessions.create('s'), 'other')), named('SessionExistsError'))
    same(await storedIn(first, 's'), session.events)
  },

  async 'a long session resumes from its snapshot as from a full replay'(first, second) {
    let events: SessionEvent[] = []
    for (const [log, turns] of [
      [first, 12],
      [second, 2],
      [first, 6],
    ] as const) {
      const session = await log.sessions.acquire('s')
      same(session.readEvents(0, events.length), events)
      same(session.deriveMessages(), Session.create('s', events).deriveMessages())
      events = [...session.events, ...(await addLongHistory(log, session, turns))]
      await log.sessions.release(session)
    }
    const light = await second.sessions.resume('s', { history: false })
    same(light.deriveMessages(), Session.create('s', events).deriveMessages())
    await light.loadHistory()
    same(light.readEvents(0, events.length), events)
  },

  async 'forks hold what they inherit'(first, second) {
    const parent = first.sessions.create('p')
    const events = await addLongHistory(first, parent, 7)
    const forks = [
      first.sessions.fork(parent),
      first.sessions.fork(parent, 29),
      await second.sessions.forkStored('p', 19),
    ]
    for (const [index, fork] of forks.entries()) {
      await (index < 2 ? first : second).sessions.release(addTurn(fork))
      const stored = await storedIn(second, fork.id)
      same(stored.slice(0, fork.firstLiveSeq), events.slice(0, fork.firstLiveSeq))
      same(stored, fork.events)
    }
    same((await second.query.totals()).stats.turns, 10)
  },

  async 'titles, projections and search follow what another writer stores'(first, second) {
    const session = addTurn(
      first.sessions.create('s'),
      `Café getUserName 部署服务 ${'again '.repeat(20_000)} needle in hay`,
    )
    await first.sessions.flush(session)
    const hits = async (query: string): Promise<string[]> =>
      (await second.query.searchEvents({ sessionId: 's', query })).items.map(({ surface }) => surface)
    for (const query of ['cafe', 'user', '署服', 'nee*', '"again needle in"', 'hay CAFE'])
      same(await hits(query), ['current'], query)
    for (const query of ['"hay in"', 'caf', 'cafe absent', `o'; --`]) same(await hits(query), [], query)
    summarise(session)
    say(session, 'a later needle')
    first.titles.rename(session, 'Mine')
    await first.sessions.release(session)
    same((await hits('needle')).sort(), ['current', 'shadowed'])
    const page = await second.query.searchSessions({
      query: 'needle',
      eventFilters: [{ kind: 'surface', values: ['current'] }],
    })
    same(
      page.items.map(({ bestMatch }) => bestMatch.snippet),
      ['a later needle'],
    )
    same((await second.query.readTitle('s'))?.title, 'Mine')
    same(await second.projections.coldSnapshot('s'), first.projections.snapshot(session))
  },

  async 'a follower gets every event once, from any seq, across owners'(first, second) {
    const seen: SessionEvent[] = []
    const following = (async () => {
      for await (const event of second.sessions.follow('s', {
        from: 4,
        wait: true,
        signal: AbortSignal.timeout(10_000),
      })) {
        if (seen.push(event) && event.type === 'feedback/record') break
      }
    })()
    // It is awaited below, unless an earlier failure ends the check first.
    following.catch(() => {})
    for (let life = 0; life < 3; life++) {
      const session = await first.sessions.acquire('s')
      await addLongHistory(first, session, 2)
      if (life === 2) session.append('feedback/record', { text: 'done' })
      await first.sessions.release(session)
      await new Promise((resolve) => setTimeout(resolve, 30))
    }
    await following
    ok(seen.length > 50)
    same(seen, (await storedIn(first, 's')).slice(4))
    await rejects(second.sessions.follow('absent').next(), named('SessionNotFoundError'))
  },
}
