import fs from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import {
  diagnose,
  eraseMessage,
  eraseText,
  eraseTextEverywhere,
  pruneSessions,
  removeSessions,
} from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import * as agents from '../../src/integrations/openai-agents/index.ts'
import { withReferencesResolved } from '../../src/maintenance/erase/page-copies.ts'
import { Secret } from '../../src/maintenance/erase/secret.ts'
import { onBackends } from '../support/backends.js'
import { chatAgent } from '../support/chat-agent.js'
import { isThorough, times } from '../support/effort.js'
import { addTurn, addUnfinishedTurn, APPEND, text, userMessage } from '../support/events.js'
import { frame, lines } from '../support/files.js'
import { Page } from '../support/page.js'
import { FAMILY, payingAgent, plant, TENANT } from '../support/planted.js'
import { pathOf, runNode } from '../support/processes.js'
import * as items from '../support/scripted-agents.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { inStore, logPath, openStore, storedEvents } from '../support/stores.js'
import { placesHolding } from '../support/traces.js'

/** The search index stores a term without the start that it shares with the one before, so the end is looked for. */
const [START, END] = ['qzxv', 'zzyplughkey']
const SECRET = `${START}"é\\ ${END}`
const idsOf = ({ changed }) => changed.map(({ id }) => id).sort()
const eventsOf = async (log, id) => (await log.persistence.readFrom(id, 0)).events
const loaded = async (log, id) => (await crashSafe(log, id).load()).messages
const nextPrompt = async (log, id) => {
  const model = scriptedModel([[says('Fine.')]])
  await crashSafe(log, id).generateText({ model, prompt: 'And now?' })
  return JSON.stringify(model.prompts[0])
}

/** A chunk whose reference erasing has replaced by the content has its keys in another order. */
const withSortedKeys = (event) =>
  event.type === 'turnlog/ui'
    ? {
        ...event,
        data: {
          ...event.data,
          chunks: event.data.chunks?.map((chunk) => Object.fromEntries(Object.entries(chunk).sort())),
        },
      }
    : event

/** A log as text, with each stream joined, and without what erasing is meant to change besides the secret. */
function comparable(events) {
  const dropped = new Set(['providerOptions', 'providerMetadata', 'unsigned', '$blob', 'text', 'delta'])
  const isStreamed = ({ type }) => type === 'assistant/chunk' || type === 'turnlog/ui'
  const streams = { 'assistant/chunk': '', 'turnlog/ui': '' }
  const jsonOf = (event) =>
    JSON.stringify(event, function (key, value) {
      if (isStreamed(event) && String(this.type).endsWith('-delta') && (key === 'text' || key === 'delta'))
        streams[event.type] += value
      return dropped.has(key) && (key !== 'text' || String(this.type).endsWith('-delta')) ? undefined : value
    })
  const kept = withReferencesResolved(events)
    .filter(({ type }) => type !== 'turnlog/erasure')
    .map(withSortedKeys)
  return [...kept.map(jsonOf), ...Object.values(streams)]
}

const withMarker = (texts) => texts.map((each) => each.replace(new RegExp(`${START}.{0,200}?${END}`, 'g'), '[erased]'))

onBackends(
  (newStore, backend) => {
    test('a text is erased from every place that holds it, and everything else is equal', async () => {
      const middles = fc.string({ unit: fc.constantFrom(...'"\\/é😀&%+.*()[a1'), maxLength: 5 })
      const property = fc.asyncProperty(middles, fc.array(fc.nat(20), { maxLength: 6 }), async (middle, cuts) => {
        const [location, secret] = [newStore(), START + middle + END]
        const pieces = [0, ...cuts.sort((a, b) => a - b)].map((from, index, all) => secret.slice(from, all[index + 1]))
        await inStore(location, async (store) => {
          await plant(store, secret, pieces)
          const log = store.tenant(TENANT)
          const ids = [...FAMILY, 'unrelated']
          const before = await Promise.all(ids.map((id) => eventsOf(log, id)))
          const order = async () => (await log.query.pageSessions()).items.map(({ header }) => header.id)
          const orderBefore = await order()

          const plan = await eraseText(log, 'branch', secret, { dryRun: true })
          expect(await eventsOf(log, 'chat')).toEqual(before[1])
          expect(await eraseText(log, 'branch', secret)).toEqual(plan)
          expect(idsOf(plan)).toEqual(FAMILY)
          expect(await placesHolding(location, END)).toEqual([])
          expect(await placesHolding(location, START)).toEqual([])
          for (const [index, id] of ids.entries())
            expect(comparable(await eventsOf(log, id))).toEqual(withMarker(comparable(before[index])))
          expect([await order(), (await diagnose(store)).faults]).toEqual([orderBefore, []])
          expect((await eraseText(log, 'chat', secret)).changed).toEqual([])
          expect((await log.query.searchSessions({ query: 'password' })).items).toHaveLength(2)
        })
        expect(await placesHolding(location, END)).toEqual([])
      })
      await fc.assert(property, { seed: 18, numRuns: times({ quick: 1, thorough: 4 }) })
    })

    test.runIf(isThorough || backend === 'files')(
      'an erasure that is killed at any step leaves each session old or new, and a second run finishes it',
      async () => {
        let sawBoth = false
        // Three of the four sessions take the same steps as the first, so those are sampled.
        for (
          let nth = 0, signal = 'SIGKILL';
          signal;
          nth += times({ quick: 4, thorough: nth < 8 || nth > 20 ? 1 : 5 })
        ) {
          const location = newStore()
          await inStore(location, (store) => plant(store, SECRET))
          ;({ signal } = runNode([pathOf('test/programs/killed-erasure.js'), location, SECRET, String(nth)]))
          await inStore(location, async (log) => {
            const logs = await Promise.all(FAMILY.map(async (id) => JSON.stringify(await eventsOf(log, id))))
            expect(logs.map((each) => each.includes(END))).toEqual(logs.map((each) => !each.includes('[erased]')))
            sawBoth ||= new Set(logs.map((each) => each.includes(END))).size === 2
            await eraseText(log, 'chat', SECRET)
            expect((await diagnose(log)).faults).toEqual([])
          })
          expect(await placesHolding(location, END), `killed at ${nth}`).toEqual([])
        }
        expect(sawBoth).toBe(true)
      },
      120_000,
    )

    test('the chat goes on: no signature is sent, its files load, and a paused run can be approved', async () => {
      const store = await openStore(newStore())
      await plant(store, SECRET)
      const log = store.tenant(TENANT)
      expect(await placesHolding(store.root, 'SIGNED')).not.toEqual([])
      await eraseText(log, 'chat', SECRET)
      expect(await placesHolding(store.root, 'SIGNED')).toEqual([])
      const [{ parts }] = await loaded(log, 'branch')
      expect([parts[0].text, atob(parts[1].url.split(',')[1])]).toEqual([
        '[erased] is my password',
        'the file has [erased] too',
      ])
      expect(await nextPrompt(log, 'chat')).toContain('The user gave [erased].')

      const [chat, agent] = [agents.crashSafe(log, 'paused'), payingAgent([[items.says('Paid.')]])]
      const state = await chat.paused(agent)
      state.approve(state.getInterruptions()[0])
      expect((await chat.run(agent, state)).finalOutput).toBe('Paid.')
      expect(JSON.stringify(agent.model.inputs)).toContain('Pay with [erased]')
    })

    test('a message goes with its copies and the files that only it used, in forks too', async () => {
      const log = await openStore(newStore())
      const chat = crashSafe(log, 's')
      const agent = chatAgent()
      const page = new Page('s', { fetch: (_, { body }) => chat.respond(JSON.parse(body), agent) })
      const file = (content) => ({
        type: 'file',
        mediaType: 'image/png',
        url: `data:image/png;base64,${btoa(content)}`,
      })
      await page.sendMessage({
        text: `look ${END}`,
        files: [file('only here'), file('shared')],
        metadata: { note: END },
      })
      await page.sendMessage({ text: 'yes', files: [file('shared')] })
      await page.sendMessage({ text: 'yes' })
      const before = await loaded(log, 's')
      await chat.branch(before[3].id, 'fork')
      await log.query.updateIndex()

      expect(idsOf(await eraseMessage(log, 's', before[0].id))).toEqual(['fork', 's'])
      for (const gone of [END, 'only here']) expect(await placesHolding(log.root, gone)).toEqual([])
      await eraseMessage(log, 's', before[4].id)
      const empty = ({ id }) => ({ id, role: 'user', parts: [text('[erased]')] })
      expect(await loaded(log, 's')).toEqual(before.with(0, empty(before[0])).with(4, empty(before[4])))

      await eraseMessage(log, 'fork', before[1].id)
      const [, answer, ...rest] = await loaded(log, 's')
      const words = JSON.stringify(before[1]).match(/\b(?<!call-)[0-9a-f]{8}\b/g)
      for (const word of [...words, 'plugged', 'hunter2']) expect(await placesHolding(log.root, word), word).toEqual([])
      expect([answer.id, answer.parts[1].text, rest.slice(0, 2)]).toEqual([
        before[1].id,
        '[erased]',
        before.slice(2, 4),
      ])
      expect(await nextPrompt(log, 's')).toMatch(/"toolName":"look".*"value":"\[erased\]"/)
      expect((await eraseMessage(log, 's', before[1].id)).changed).toEqual([])
    })

    test('one result or one step goes by its seq, and the rest of its answer stays', async () => {
      const log = await openStore(newStore())
      const chat = crashSafe(log, 's')
      await new Page('s', { fetch: (_, { body }) => chat.respond(JSON.parse(body), chatAgent()) }).sendMessage({
        text: 'look',
      })
      const [events, [, before]] = [await eventsOf(log, 's'), await loaded(log, 's')]
      await eraseMessage(
        log,
        's',
        events.find((event) => event.type === 'tool/result' && JSON.stringify(event).includes('plugged')).seq,
      )
      await eraseMessage(log, 's', events.findLast(({ type }) => type === 'assistant/message').seq)
      const parts = before.parts.map((part) => (part.output === 'plugged' ? { ...part, output: '[erased]' } : part))
      expect((await loaded(log, 's'))[1].parts).toEqual(parts.with(-1, { ...parts.at(-1), text: '[erased]' }))
      for (const gone of ['plugged', parts.at(-1).text.split(' ')[1]])
        expect(await placesHolding(log.root, gone)).toEqual([])
      await expect(eraseMessage(log, 's', 0)).rejects.toThrow('has no message at seq 0')
    })

    test('a tenant’s sweep leaves other tenants alone, and waits for a running session or says that it is left', async () => {
      const store = await openStore(newStore())
      for (const [tenant, id] of [
        ['ann', 'a'],
        ['ann', 'busy'],
        ['bob', 'b'],
      ]) {
        const { sessions } = store.tenant(tenant)
        await sessions.release(addTurn(await sessions.acquire(id, { meta: { parentSession: 'a' } }), END))
      }
      const [ann, other] = [store.tenant('ann'), await openStore(store.root)]
      await expect(eraseText(ann, 'b', END)).rejects.toMatchObject({ name: 'SessionNotFoundError' })
      const busy = await other.sessions.acquire('busy')
      await expect(eraseTextEverywhere(ann, END, { lockWaitMs: 30 })).rejects.toMatchObject({
        name: 'ErasureIncompleteError',
        report: { changed: [{ id: 'a' }], problems: [{ sessionId: 'busy', reason: 'locked' }] },
      })
      const erasing = eraseText(store, 'a', END)
      await sleep(100)
      await other.sessions.release(addTurn(busy, `${END} again`))
      expect(idsOf(await erasing)).toEqual(['busy'])
      expect(JSON.stringify((await other.sessions.acquire('busy')).deriveMessages())).not.toContain(`"text":"${END}`)
      expect(JSON.stringify((await store.sessions.acquire('b')).deriveMessages())).toContain(`"text":"${END}`)
    })

    test('a follower that is behind is not handed the text, and hears of the erasure', async () => {
      const log = await openStore(newStore())
      const session = addTurn(log.sessions.create('s'))
      session.append('user/message', userMessage(END, 'late'), APPEND)
      await log.sessions.release(session)
      const seen = []
      for await (const event of (await openStore(log.root)).sessions.follow('s')) {
        if (seen.push(event) === 1) await Promise.all([eraseText(log, 's', END), sleep(30)])
        if (event.type === 'turnlog/erasure') break
      }
      expect(seen).toEqual(await eventsOf(log, 's'))
      expect(seen.at(-1).data).toEqual({ kind: 'text', seqs: [seen.at(-2).seq] })
    })

    test('subagents go with their parent and count in its usage, but not another tenant’s or a fork', async () => {
      const store = await openStore(newStore())
      const add = (tenant, id, meta) =>
        store
          .tenant(tenant)
          .sessions.acquire(id, { meta })
          .then(addTurn)
          .then((session) => store.sessions.release(session))
      const under = (parentSession) => ({ parentSession, origin: 'subagent' })
      await add('ann', 'p')
      await Promise.all([add('ann', 'c', under('p')), add('ann', 'g', under('c')), add('bob', 'x', under('p'))])
      await add('ann', 'fork', { parentSession: 'p' })
      expect(await store.query.totalsWithSubagents('p')).toMatchObject({
        sessions: 3,
        stats: { turns: 3 },
        usage: [{ requests: 3 }],
      })

      await sleep(5)
      const before = Date.now()
      await sleep(5)
      await add('ann', 'g')
      expect((await pruneSessions(store, { before, dryRun: true })).removed.sort()).toEqual(['fork', 'x'])
      const running = await store.sessions.acquire('c')
      expect(await removeSessions(store, ['p'])).toMatchObject({ removed: ['g'], problems: [{ reason: 'locked' }] })
      await store.sessions.release(running)
      expect(await removeSessions(store, ['p'])).toMatchObject({ removed: ['c', 'p'], subagents: ['c'], problems: [] })
      expect((await store.persistence.list()).map(({ id }) => id).sort()).toEqual(['fork', 'x'])
    })

    test.runIf(backend === 'files')(
      'a text that is only in a torn tail or a kept file is found, and other kept files stay',
      async () => {
        const log = await openStore(newStore())
        for (const id of ['torn', 'kept', 'clean']) await log.sessions.release(addTurn(log.sessions.create(id)))
        const lost = frame(lines([{ type: 'x', data: { text: `the ${END} was lost` } }]))
        fs.appendFileSync(logPath(log.root, 'torn'), lost.subarray(0, -5))
        fs.writeFileSync(`${logPath(log.root, 'kept')}.torn-1-0`, lost)
        fs.writeFileSync(`${logPath(log.root, 'clean')}.torn-1-0`, frame('other'))
        expect(idsOf(await eraseTextEverywhere(log, END, { force: true }))).toEqual(['kept', 'torn'])
        expect([await placesHolding(log.root, END), fs.existsSync(`${logPath(log.root, 'clean')}.torn-1-0`)]).toEqual([
          [],
          true,
        ])
      },
    )
  },
  ['files', 'sqlite', 'postgres'],
)

describe('what a secret may be', () => {
  test('pieces of a stream give the same text as the whole', () => {
    const texts = fc.array(fc.constantFrom('abcd', 'ab', 'c', ' ', 'd'), { maxLength: 12 })
    const secret = new Secret('abcd')
    const isSame = (pieces) => secret.erasedAcross(pieces).join('') === pieces.join('').replaceAll('abcd', '[erased]')
    fc.assert(fc.property(texts, isSame), { seed: 18, numRuns: 2000 })
  })

  test.each([
    ['4711', '{"pin":4711,"n":1}', '{"pin":"[erased]","n":1}'],
    ['a/b\nc', JSON.stringify({ k: JSON.stringify('a/b\r\nc') }).replace('/', '\\/'), '{"k":"\\"[erased]\\""}'],
    ['p@ss word', 'a=p%40ss+word&b', 'a=[erased]&b'],
    ['pass\\', '{"k":"pass\\\\\\"x"}', '{"k":"[erased]\\"x"}'],
    ['{"a":"b"}', 'it is {"a":"b"}', 'it is [erased]'],
    ['é'.repeat(16_384), `x${'\\u00E9'.repeat(16_384)}`, 'x[erased]'],
  ])('JSON stays JSON: case %#', (secret, before, after) => expect(new Secret(secret).erasedFrom(before)).toBe(after))

  test('a word of the format leaves the log sound, and an id that has the text is reported', async () => {
    const log = await openStore()
    await log.sessions.release(addTurn(log.sessions.create('s'), 'user text type'))
    for (const word of ['user', 'text', 'type'])
      expect((await eraseText(log, 's', word)).unreached[0].includes('an id')).toBe(word !== 'type')
    expect((await log.sessions.resume('s')).deriveMessages()[0].content).toEqual([text('[erased] [erased] [erased]')])
    for (const bad of ['abc', '    ', 'erased', 'x'.repeat(16_385), 4711])
      await expect(eraseText(log, 's', bad)).rejects.toThrow('the text to erase')
  })

  test('a title that ends inside the text loses that end', async () => {
    const log = await openStore()
    const chat = crashSafe(log, 's')
    await chat.generateText({ model: scriptedModel([[says('No.')]]), prompt: 'Mine is correct horse battery staple' })
    await eraseText(log, 's', 'correct horse battery staple')
    expect([(await log.query.pageSessions()).items[0].title, await placesHolding(log.root, 'horse')]).toEqual([
      'Mine is [erased]',
      [],
    ])
  })

  test('signed reasoning from before the text is still sent, and a crashed turn is closed at its own time', async () => {
    const log = await openStore()
    const thought = (signature) => [
      { type: 'reasoning', text: 'Hm.', providerMetadata: { scripted: { signature } } },
      says('Yes.'),
    ]
    const model = scriptedModel([thought('EARLY'), thought('LATE')])
    for (const prompt of ['Hello', END]) await crashSafe(log, 's').generateText({ model, prompt })
    await log.sessions.release(addUnfinishedTurn(await log.sessions.acquire('s')))
    const { time } = (await eventsOf(log, 's')).at(-1)
    await sleep(5)
    await eraseText(log, 's', END)
    expect((await eventsOf(log, 's')).at(-2)).toMatchObject({ type: 'turn/end', time })
    expect((await nextPrompt(log, 's')).match(/EARLY|LATE|Hm\./g)).toEqual(['Hm.', 'EARLY'])
  })

  test('a message goes from a summary of it, a copy that a rewind restored and a subagent, and other messages are only named', async () => {
    const log = await openStore()
    const [session, prompt] = [log.sessions.create('s'), `My address is ${END} street number 5`]
    session.append('user/message', userMessage(prompt, 'm'), APPEND)
    session.append('agent/inbox/spliced', { inserted: [userMessage(prompt, 'm')] })
    const recorder = log.recorder(addTurn(addTurn(addTurn(session, 'filler '.repeat(50)), 'second'), 'third'))
    await recorder.compact({
      summarize: async () => prompt,
      budget: 90,
      keep: 20,
      config: { provider: 'p', model: 'm' },
    })
    const summary = session.surface.nodes[0]
    await recorder.rewind('u2')
    expect(session.deriveMessages()[0].source.restoredFrom).toBe(0)
    const subagent = log.sessions.create('sub', { meta: { parentSession: 's', origin: 'subagent' } })
    await Promise.all([session, addTurn(subagent, `Look up: ${prompt}`)].map((each) => log.sessions.release(each)))
    expect((await eraseMessage(log, 's', 'm')).unreached[0]).toContain(
      `other words; erase the message at seq ${summary} too`,
    )
    expect(await placesHolding(log.root, END)).toEqual([])

    const twice = addTurn(addTurn(log.sessions.create('twice'), prompt), prompt)
    await log.sessions.release(twice)
    expect((await eraseMessage(log, 'twice', 'u2')).unreached[0]).toContain(
      'the message at seq 2 has the same text, and stays',
    )
    expect((await loaded(log, 'twice'))[0].parts).toEqual([text(prompt)])
  })

  test('a page that is older than an erasure does not undo it, and an answer goes with those that it replaced', async () => {
    const log = await openStore()
    const chat = crashSafe(log, 's')
    const page = new Page('s', { fetch: (_, { body }) => chat.respond(JSON.parse(body), chatAgent()) })
    const words = []
    await page.sendMessage({ text: 'first' })
    await page.sendMessage({ text: `mine is ${END}` })
    await eraseText(log, 's', END)
    for (let version = 0; version < 3; version++) {
      if (version > 0) await page.regenerate()
      words.push(page.lastMessage.parts.at(-1).text.split(' ')[1])
    }
    await eraseMessage(log, 's', page.lastMessage.id)
    for (const gone of [END, ...words]) expect(await placesHolding(log.root, gone), gone).toEqual([])
    expect((await loaded(log, 's')).slice(0, 2)).toEqual(page.shown.slice(0, 2))
  })
})

test('the command takes the text from standard input, and never from its arguments', async () => {
  const { root } = await openStore()
  await inStore(root, (store) => plant(store, SECRET))
  const erase = (input, ...args) => runNode([pathOf('dist/cli.js'), 'erase', '--store', root, ...args], { input })
  for (const args of [['chat', END], [END], ['--all', END]])
    expect(erase('', ...args)).toMatchObject({ status: 1, stderr: expect.stringMatching(/^(?!.*zzy).*standard input/) })
  expect(erase(`\ufeff${SECRET}\r\n`, 'chat', '--dry-run').stdout).toMatch(
    /^would erase from chat: \d+ events, 1 attachment, 2 kept files/,
  )
  expect(erase(SECRET, '--all', '--tenant', 'bob').stdout).toContain('nothing to erase')
  expect(idsOf(JSON.parse(erase(SECRET, '--all', '--json').stdout))).toEqual(FAMILY)
  expect(await placesHolding(root, END)).toEqual([])
  expect(erase('', 'subagent', '--message', '0').stdout).toContain('erased from subagent: 1 event\nout of reach:')
  expect((await storedEvents(root, 'subagent'))[0].data.content).toEqual([text('[erased]')])
})
