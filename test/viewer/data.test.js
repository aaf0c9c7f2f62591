import { appendFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { batches } from '../../peers/bench/workload.mjs'
import {
  foldSurface,
  removeSessions,
  Session,
  SessionValidationError,
  textOf,
  transcript,
  vacuum,
} from '../../src/index.ts'
import { Narrator } from '../../src/projections/narrator.ts'
import { messagesToSend } from '../../src/recorder/provider-messages.ts'
import { addLinks, linksOf, noLinks, surfaceAfter } from '../../src/query/event-links.ts'
import { eventsPage } from '../../src/viewer/events-page.ts'
import { treeOf } from '../../src/viewer/page/list/tree.ts'
import { transcriptPage } from '../../src/viewer/transcript-page.ts'
import { WatchedLog } from '../../src/viewer/watched-log.ts'
import { attempt, attempts } from '../support/arbitraries.js'
import { onBackends } from '../support/backends.js'
import { times } from '../support/effort.js'
import { addTurn, addUnfinishedTurn, CONFIG, openStep, stream, turns } from '../support/events.js'
import { header, lines, plainLog } from '../support/files.js'
import { copyOfReference, hasReference } from '../support/reference.js'
import { inStore, logPath, openStore, putFile, scratch } from '../support/stores.js'
import { startWeb } from '../support/web.js'

async function serve(store, ...args) {
  const web = await startWeb(store, [...args, '--port', '0', '--no-open'])
  onTestFinished(() => web.stop())
  return web
}

async function watch(
  {
    sessions: {
      core: { reader },
    },
  },
  id,
) {
  const log = new WatchedLog(reader, id, await reader.open(id))
  await log.reach(Infinity)
  return log
}

/** Every item, read outwards from one position. */
async function readAll(load, at = 0) {
  let first = await load({ before: at })
  let last = first
  const items = [...first.items]
  while (first.from > 0) items.unshift(...(first = await load({ before: first.from })).items)
  while (!last.tail) items.push(...(last = await load({ from: last.to })).items)
  return [...items, ...last.tail]
}

function tryAll(session, moves) {
  for (const move of moves) {
    try {
      attempt(session, move)
    } catch (error) {
      if (!(error instanceof SessionValidationError)) throw error
    }
  }
  return session
}

const outlineOf = (entries) =>
  entries.map(({ seq, kind, calls, tone, text }) => [
    seq,
    kind,
    calls?.map(({ state, result }) => [state, result?.seq]),
    tone && text,
  ])

function narrated(events) {
  const passages = []
  const narrator = new Narrator((passage) => passages.push(passage))
  for (const event of events) narrator.add(event)
  narrator.finish()
  return passages
}

/** Nothing that was said may be lost or doubled by putting results with their calls. */
const messageSeqsIn = (entries) =>
  entries
    .flatMap(({ kind, seq, calls = [] }) =>
      kind === 'message' ? [seq, ...calls.flatMap(({ result }) => result?.seq ?? [])] : [],
    )
    .sort((a, b) => a - b)

const textsOf = ({ parts }) => parts.flatMap(({ kind, text }) => (kind === 'text' ? text : [])).join('\n')
const WAIT = { timeout: 20_000 }

test('pages that begin anywhere make up the whole transcript, and all the events', async () => {
  const store = await openStore()
  const property = fc.asyncProperty(
    fc.array(attempts, { minLength: 1, maxLength: 5 }),
    fc.nat(),
    async (moves, pick) => {
      const session = tryAll(addTurn(store.sessions.create()), moves.flat())
      await store.sessions.release(session)
      const { events } = await store.persistence.inspect(session.id)
      const log = await watch(store, session.id)
      const entries = await readAll((position) => transcriptPage(log, position), pick % (session.seq + 2))
      const expected = narrated(events)
      expect(messageSeqsIn(entries)).toEqual(messageSeqsIn(transcript(events)))
      expect(outlineOf(entries)).toEqual(outlineOf(expected))
      expect(entries.filter(({ kind }) => kind === 'unfinished').map(textsOf)).toEqual(
        expected.filter(({ kind }) => kind === 'unfinished').map(textOf),
      )
      for (const types of [['*'], ['assistant/chunk', 'turn/end'], ['user/message']]) {
        const rows = await readAll((position) => eventsPage(log, position, types), pick % session.seq)
        expect(rows.map(({ seq }) => seq)).toEqual(
          events.filter(({ type }) => types[0] === '*' || types.includes(type)).map(({ seq }) => seq),
        )
      }
    },
  )
  await fc.assert(property, { numRuns: times({ quick: 10, thorough: 40 }) })
})

test('the links give the surface of every prefix, as folding it does', () => {
  const property = fc.property(attempts, (moves) => {
    const { events } = tryAll(Session.create('s'), moves)
    const links = noLinks()
    for (const event of events) addLinks(links, event)
    const { replacements } = foldSurface(events)
    for (const { seq } of events) {
      expect(surfaceAfter(links, seq + 1)).toEqual(foldSurface(events.slice(0, seq + 1)).nodes)
      const found = linksOf(links, seq)
      expect(found.replacedBy).toBe(replacements.find(({ shadowedSeqs }) => shadowedSeqs.includes(seq))?.seq)
      expect(found.replacedEventSeqs).toEqual(replacements.find((each) => each.seq === seq)?.shadowedSeqs ?? [])
      expect(found.derivedEventSeqs).toEqual(
        events.filter((each) => each.sourceEventSeqs?.includes(seq)).map((each) => each.seq),
      )
    }
  })
  fc.assert(property)
})

test('the tree has each session once, below its parent, even if parents form a loop', () => {
  const sessions = fc.array(fc.record({ parent: fc.nat(15).map(String), lastActivity: fc.nat(9) }), { maxLength: 10 })
  const property = fc.property(sessions, (given) => {
    const rows = treeOf(
      given.map((each, index) => ({ ...each, id: String(index) })),
      new Set(),
    )
    expect(rows.map(({ session }) => Number(session.id)).sort((a, b) => a - b)).toEqual([...given.keys()])
    for (const [index, { session, depth }] of rows.entries())
      if (depth > 0)
        expect(rows.slice(0, index).findLast((above) => above.depth === depth - 1).session.id).toBe(session.parent)
  })
  fc.assert(property)
  const family = [
    { id: 'old', lastActivity: 1 },
    { id: 'mid', lastActivity: 5 },
    { id: 'new', parent: 'old', lastActivity: 9 },
  ]
  const ids = (folded) => treeOf(family, new Set(folded)).map(({ session }) => session.id)
  expect([ids([]), ids(['old'])]).toEqual([
    ['old', 'new', 'mid'],
    ['old', 'mid'],
  ])
})

onBackends((newStore) => {
  test('the model’s view at each step is the request that the model was given', async () => {
    const store = await openStore(newStore())
    const session = store.sessions.create('s')
    const requests = []
    function* model({ messages, system }) {
      requests.push({
        system,
        texts: messages.map((message) => textOf(message.content[0].content ? message.content[0] : message)),
      })
      yield* ['step ', 'number ', String(requests.length)]
      if (requests.length % 3 > 0)
        yield { type: 'tool-call-delta', index: 1, id: 'c', name: 'look', argumentsDelta: '{}' }
    }
    for (let turn = 1; turn <= 12; turn++) {
      const tools = { look: { execute: () => `result ${requests.length}` } }
      await store
        .recorder(session)
        .run({ prompt: `turn ${turn}`, config: CONFIG, system: `rules ${turn >> 2}`, model, tools })
      if (turn % 9 === 0) await store.recorder(session).compact({ budget: 100, summarize: () => 'summary' })
    }
    await store.sessions.release(session)

    const web = await serve(store.root)
    for (const [index, { system, texts }] of requests.entries()) {
      const choice = { id: 's', step: index + 1 }
      const view = await web.get('request', choice)
      const messages = await readAll((position) => web.get('messages', { ...choice, ...position }), view.firstAdded)
      const before = requests[index - 1]
      expect({ system: view.settings.system, texts: messages.map(textsOf) }).toEqual({ system, texts })
      expect(view.earlierSettings?.system).toBe(before?.system === system ? undefined : before?.system)
      expect(messages.filter(({ isNew }) => isNew).map(textsOf)).toEqual(
        texts.filter((text) => !before?.texts.includes(text)),
      )
      expect(view.removed).toHaveLength(before?.texts.filter((text) => !texts.includes(text)).length ?? 0)
      expect(new Set(messages.filter(({ voice }) => voice === 'tool').map(({ source }) => source))).not.toContain('c')
    }
    expect(await web.get('request', { id: 's' })).toMatchObject({
      number: 37,
      stepCount: 36,
      messageCount: session.deriveMessages().length,
    })
  })

  test('a session is followed as it runs, stops, and is replaced or deleted', async () => {
    const store = await openStore(newStore())
    const web = await serve(store.root)
    expect(await web.get('sessions')).toMatchObject({ sessions: [] })
    let session = addTurn(store.sessions.create('s'))
    const at = openStep(session)
    stream(session, at, ['one', ' two'])
    await store.sessions.flush(session)
    const status = (fingerprint) => web.get('status', { id: 's', ...(fingerprint && { fingerprint }) })
    const listed = async () => (await web.get('sessions')).sessions.map(({ id, state }) => `${id} ${state}`)
    const tail = async () => (await web.get('transcript', { id: 's', from: session.seq })).tail

    await expect.poll(status, WAIT).toMatchObject({ state: 'running', length: 13 })
    await expect.poll(listed, WAIT).toEqual(['s running'])
    const { fingerprint } = await status()
    stream(session, at, [' three'])
    await store.sessions.flush(session)
    expect(await status(fingerprint)).toMatchObject({ length: 14, wasReplaced: false })
    expect(await tail()).toMatchObject([{ kind: 'unfinished', isStreaming: true, parts: [{ text: 'one two three' }] }])

    await store.sessions.release(session)
    expect(await status(fingerprint)).toMatchObject({ state: 'crashed', wasReplaced: false })
    expect(await tail()).toMatchObject([{ kind: 'unfinished' }, { text: 'Turn 2 was interrupted by a crash' }])
    await expect.poll(listed, WAIT).toEqual(['s crashed'])

    await removeSessions(store, ['s'])
    await expect(status(fingerprint)).rejects.toMatchObject({ status: 404 })
    await expect.poll(() => web.get('sessions'), WAIT).toMatchObject({ sessions: [] })
    await store.sessions.release((session = addTurn(addTurn(store.sessions.create('s'), 'another'))))
    await expect.poll(() => status(fingerprint), WAIT).toMatchObject({ state: 'idle', wasReplaced: true })
    expect((await web.get('steps', { id: 's' })).steps).toHaveLength(2)
  })
})

const storeLong = (root) =>
  putFile(logPath(root, 's', 'none'), plainLog('s', [...batches({ seed: 3, turns: 120, compactEvery: 20 })].flat()))

test('a page of a long log reads a small part of it, whatever it looks for', async () => {
  const store = await openStore()
  storeLong(store.root)
  const log = await watch(store, 's')
  const records = log.records.bind(log)
  let read
  log.records = (from, to, hint) => ((read += to - from), records(from, to, hint))
  const readBy = async (page) => ((read = 0), await page(), read)
  expect(log.length).toBeGreaterThan(200_000)
  for (const position of [{ from: 0 }, { from: 100_000 }, { before: log.length }]) {
    expect(await readBy(() => transcriptPage(log, position))).toBeLessThan(25_000)
    expect(await readBy(() => eventsPage(log, position, ['absent']))).toBeLessThanOrEqual(100_000)
  }
})

test('the timeline adds up to the statistics, and its stored outline is used only while it is true', async () => {
  const root = scratch()
  const path = storeLong(root)
  const totals = async () => {
    const web = await serve(root)
    await web.get('types', { id: 's' })
    const { steps } = await web.get('steps', { id: 's' })
    const sum = (numbers) => numbers.reduce((total, each) => total + each, 0)
    const lengthOf = ({ from, to }) => to - from
    await web.stop()
    return {
      steps: steps.length,
      llmMs: sum(steps.map(({ model }) => lengthOf(model))),
      toolMs: sum(steps.flatMap(({ tools }) => tools.map(lengthOf))),
      ttftMs: sum(steps.map(({ firstTokenMs }) => firstTokenMs)),
      tool: steps[0].tools[0].name,
    }
  }
  const first = await totals()
  const { tool, ...sums } = first
  expect(await inStore(root, async ({ query }) => (await query.totals()).stats)).toMatchObject(sums)
  const outline = readFileSync(join(root, '.turnlog/sessions/s/outline'))
  expect(await totals()).toEqual(first)

  writeFileSync(path, readFileSync(path, 'utf8').replaceAll(`"${tool}"`, `"${tool.toUpperCase()}"`))
  expect(await totals()).toEqual({ ...first, tool: tool.toUpperCase() })
  expect(readFileSync(join(root, '.turnlog/sessions/s/outline')).equals(outline)).toBe(false)
})

test('a log that another program appends to, or that is repacked, stays in view', async () => {
  const root = scratch()
  const [first, second] = turns(2)
  const path = putFile(logPath(root, 's', 'none'), plainLog('s', first))
  const web = await serve(root)
  const texts = async () => (
    await web.get('status', { id: 's' }),
    (await web.get('transcript', { id: 's' })).items.map((entry) => entry.text ?? textsOf(entry))
  )
  expect(await texts()).toEqual(['prompt 1', 'Hi there!', 'Turn 1 completed'])
  appendFileSync(path, lines(second))
  const all = await texts()
  expect(all.slice(3)).toEqual(['prompt 2', 'Hi there!', 'Turn 2 completed'])
  await inStore(root, (log) => vacuum(log, { force: true }))
  expect(await texts()).toEqual(all)
})

test('a damaged session is listed with its cause, and a log file opens from anywhere', async () => {
  const root = scratch()
  putFile(logPath(root, 'gap', 'none'), lines([header('gap'), ...turns(1)[0].toSpliced(1, 1)]))
  putFile(logPath(root, 'headless', 'none'), 'not a log\n')
  const file = putFile(
    join(scratch(), 'export.jsonl'),
    plainLog('outside', addUnfinishedTurn(addTurn(Session.create('x'))).events),
  )
  const web = await serve(root, file)
  expect(new URL(web.url).searchParams.get('session')).toBe('outside')
  expect(await web.get('summary', { id: 'outside' })).toMatchObject({ title: 'hello', turns: 1 })
  await expect(web.get('search', { id: 'outside', q: 'hello' })).rejects.toThrow('turnlog import')
  const { items } = await web.get('messages', { id: 'outside' })
  expect(items.slice(-2)).toMatchObject([
    { source: 'tool {}', isError: true },
    { source: 'tool {}', isError: true },
  ])

  await expect
    .poll(async () => (await web.get('sessions')).sessions.sort((a, b) => (a.id < b.id ? -1 : 1)), WAIT)
    .toMatchObject([
      {
        id: 'gap',
        state: 'damaged',
        cause: expect.stringMatching(/^The log is damaged at line 3.*events are missing/),
      },
      { id: 'headless', state: 'damaged', cause: expect.stringContaining('not JSON') },
    ])
  await expect(web.get('transcript', { id: 'gap' })).rejects.toMatchObject({
    status: 422,
    message: expect.stringContaining('turnlog doctor'),
  })
})

test.runIf(hasReference).each(['corpus/zstd', 'corpus/later', 'damaged/store'])(
  'every view of every session of %s agrees with the library',
  async (name) => {
    const store = await openStore(copyOfReference(name))
    const web = await serve(store.root)
    const readable = (await store.query.summarizeSessions()).filter(({ state }) => state !== 'damaged')
    expect(readable.length).toBeGreaterThan(4)
    for (const {
      header: { id },
    } of readable) {
      const { events } = await store.query.readSession(id)
      const all = (route, more) => readAll((position) => web.get(route, { id, ...more, ...position }))
      expect(outlineOf(await all('transcript'))).toEqual(outlineOf(narrated(events)))
      expect(await all('events', { type: '*' })).toHaveLength(events.length)
      const nodes = foldSurface(events).nodes.map((seq) => events[seq])
      const sent = messagesToSend(
        nodes,
        events.findLast(({ type }) => type === 'request/header')?.data.header.config ?? {},
      )
      const start = (message) => textOf(message.content[0]?.content ? message.content[0] : message).slice(0, 200)
      expect((await all('messages')).map((entry) => textsOf(entry).slice(0, 200))).toEqual(sent.map(start))
      const { stepCount } = await web.get('request', { id })
      expect(stepCount).toBeGreaterThanOrEqual(events.filter(({ type }) => type === 'step/start').length)
      for (let step = 1; step <= stepCount; step++)
        expect(await web.get('request', { id, step })).toMatchObject({ number: step })
    }
  },
)
