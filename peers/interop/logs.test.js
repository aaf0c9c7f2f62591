import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { SessionValidationError } from '../../src/index.ts'
import { attempt, attempts, places } from '../../test/support/arbitraries.js'
import {
  addConversation,
  addTurn,
  addUnfinishedTurn,
  APPEND,
  callBlock,
  CONFIG,
  resultMessage,
} from '../../test/support/events.js'
import { header, lines } from '../../test/support/files.js'
import { copyOfReference, hasReference, REFERENCE } from '../../test/support/reference.js'
import { inStore, logPath, openStore, putFile, scratch, storedEvents } from '../../test/support/stores.js'
import { openDsh } from '../dsh.mjs'

async function dshStore(root, options) {
  const dsh = await openDsh(root, options)
  onTestFinished(() => dsh.close())
  return dsh
}

const dshEvents = async (root, id, options) =>
  (await (await dshStore(root, options)).persistence.readFrom(id, 0)).events

/** Each program words the results of interrupted calls in its own way. */
const withoutCloserText = (value) =>
  JSON.parse(
    JSON.stringify(value, (_, each) =>
      String(each?.id).startsWith('interrupted-tool-result')
        ? { ...each, content: [{ ...each.content[0], content: [] }] }
        : each,
    ),
  )

test('dsh resumes a tenant’s labelled log, which is still that tenant’s afterwards', async () => {
  const log = await openStore()
  const view = log.tenant('a')
  await view.sessions.release(addTurn(view.sessions.create('s')))
  await view.labels.set('s', { pinned: 'yes' })
  const dsh = await dshStore(log.root)
  const theirs = await dsh.resume('s')
  expect(theirs.events.slice(0, -1)).toEqual((await storedEvents(log.root, 's')).slice(0, 10))
  await dsh.sessions.flush(addTurn(Object.assign(theirs, { nextTurn: 2 }), 'from dsh'))
  expect((await view.query.pageSessions()).items).toMatchObject([{ labels: { pinned: 'yes' }, stats: { turns: 2 } }])
})

describe.each(['zstd', 'none'])('%s', (compression) => {
  test('dsh resumes what turnlog wrote, and turnlog what dsh then added', async () => {
    const log = await openStore(scratch(), { compression })
    const ours = log.sessions.create('a b/é', { meta: { cwd: '/my app/项目' } })
    await addConversation(log, ours, { turns: 7, compactEvery: 3 })
    const model = ({ messages }) =>
      messages.at(-1).source.kind === 'tool' ? ['do', 'n', 'e'] : { content: [callBlock('c')] }
    await log.recorder(ours).run({
      prompt: 'x'.repeat(400_000),
      config: CONFIG,
      model,
      contextWindow: 9,
      tools: { tool: { execute: () => 1 } },
    })
    const fork = log.sessions.fork(ours)
    await log.close()

    const dsh = await dshStore(log.root, { compression })
    expect(await dsh.persistence.list()).toHaveLength(2)
    expect((await dsh.resume(fork.id)).events).toEqual(fork.events)
    const theirs = await dsh.resume(ours.id)
    expect(theirs.events.slice(0, -1)).toEqual(ours.events)
    expect([theirs.deriveMessages(), theirs.requestHeader()]).toEqual([ours.deriveMessages(), ours.requestHeader()])

    await dsh.sessions.flush(addTurn(Object.assign(theirs, { nextTurn: 9 })))
    const again = await (await openStore(log.root)).sessions.resume(ours.id)
    expect(again.events.slice(0, -1)).toEqual(theirs.events)
    expect(again.deriveMessages()).toEqual(theirs.deriveMessages())
  })

  test('turnlog resumes what dsh wrote, and closes a crashed turn as dsh does', async () => {
    const root = scratch()
    const writer = await dshStore(root, { compression })
    const theirs = writer.sessions.create('s', { meta: { cwd: '/work' } })
    await addConversation(writer, theirs, { turns: 5, compactEvery: 3 })
    await writer.sessions.flush(addUnfinishedTurn(Object.assign(theirs, { nextTurn: 6 })))
    const repairedByDsh = await (await dshStore(root, { compression })).persistence.inspect('s')

    const ours = await inStore(root, ({ sessions }) => sessions.resume('s'))
    expect(ours.header).toEqual(repairedByDsh.meta)
    expect(withoutCloserText(ours.events.slice(0, -1))).toEqual(withoutCloserText(repairedByDsh.events))
    expect((await (await dshStore(root, { compression })).resume('s')).deriveMessages()).toEqual(ours.deriveMessages())
  })
})

test.skipIf(!hasReference)(
  'both read the recorded logs alike, and dsh opens them after turnlog has resumed them',
  async () => {
    const root = copyOfReference('corpus/plain')
    const options = { compression: 'none' }
    for (const { id } of JSON.parse(readFileSync(join(REFERENCE, 'corpus/expected.json')))) {
      expect(await storedEvents(root, id), id).toEqual(await dshEvents(root, id, options))
      const ours = await inStore(root, ({ sessions }) => sessions.resume(id))
      const theirs = await (await dshStore(root, options)).resume(id)
      expect([theirs.events, theirs.deriveMessages()], id).toEqual([ours.events, ours.deriveMessages()])
    }
  },
)

test('dsh loads whatever append accepts', async () => {
  const property = fc.asyncProperty(attempts, async (steps) => {
    const root = scratch()
    const ours = await inStore(root, async ({ sessions }) => {
      const session = addTurn(sessions.create('s'))
      for (const step of steps) {
        try {
          attempt(session, step)
        } catch (error) {
          expect(error).toBeInstanceOf(SessionValidationError)
        }
      }
      return session
    })
    const theirs = await (await dshStore(root)).resume('s')
    expect(JSON.stringify(theirs.events.slice(0, ours.seq))).toBe(JSON.stringify(ours.events))
  })
  await fc.assert(property, { numRuns: 150 })
})

test('with any one value of a log spoiled, both accept it or both refuse it', async () => {
  const at = { turn: 1, step: 1 }
  const content = [{ type: 'text', text: 'x' }]
  const failure = { message: 'm', code: 'c', status: 1 }
  const ends = [
    { kind: 'error', error: failure },
    { kind: 'aborted', reason: { kind: 'user' } },
    { kind: 'error', step: 1, failure },
    { kind: 'error', step: 1, message: 'm', code: 'c' },
    { kind: 'completed' },
  ]
  const sample = [
    { type: 'turn/start', data: { turn: 1, trigger: { kind: 'message' } } },
    { type: 'user/message', data: { id: 'u', role: 'user', content, source: { kind: 'user' } }, ...APPEND },
    { type: 'steering/message', data: { turn: 1, content, source: { kind: 'user' } }, ...APPEND },
    {
      type: 'request/header',
      data: {
        header: { config: { ...CONFIG, reasoningEffort: 'low' }, adapterDefaults: { reasoningEffort: true } },
        reason: 'initial',
      },
    },
    { type: 'assistant/message', data: { ...at, content, provenance: CONFIG }, ...APPEND, sourceEventSeqs: [1] },
    { type: 'tool/result', data: { ...at, message: resultMessage('c') }, ...APPEND },
    {
      type: 'tool/result',
      data: { ...at, callId: 'c', content, isError: false },
      surfaceOp: { op: 'replace', start: 5, end: 5 },
      sourceEventSeqs: [5],
    },
    { type: 'x/y', data: {}, ignorable: true },
    ...ends.map((reason) => ({ type: 'turn/end', data: { turn: 1, reason } })),
  ].map((event, seq) => ({ ...event, seq, time: 0 }))

  const root = scratch()
  const dsh = await dshStore(root, { compression: 'none' })
  const { persistence } = await openStore(root)
  const outcome = (store, id) =>
    store.inspect(id).then(
      ({ events }) => events,
      () => 'refused',
    )
  const disagreements = []
  let count = 0
  for (let place = 0; place < [...places(JSON.parse(JSON.stringify(sample)))].length; place++) {
    for (const value of [undefined, null, '', 'other', 0, -1, 1.5, true, [], {}, 'extra key']) {
      const events = JSON.parse(JSON.stringify(sample))
      const [holder, key] = [...places(events)][place]
      if (value === 'extra key') holder.extra = 1
      else holder[key] = value
      const id = `s${count++}`
      putFile(logPath(root, id, 'none'), lines([header(id), ...JSON.parse(JSON.stringify(events))]))
      const [ours, theirs] = [await outcome(persistence, id), await outcome(dsh.persistence, id)]
      // dsh drops a bad last line without a word, and turnlog refuses to.
      if (theirs !== 'refused' && theirs.length < sample.length) continue
      // dsh also trips over a null in some places that it does not check.
      if (
        theirs === 'refused' &&
        (value ?? null) === null &&
        JSON.stringify(holder).includes('null') &&
        ours !== 'refused'
      )
        continue
      if (!expect.objectContaining({ theirs }).asymmetricMatch({ theirs: ours }))
        disagreements.push(
          `${key}=${JSON.stringify(value)} in ${JSON.stringify(holder).slice(0, 90)}: ${ours === 'refused' ? 'refused' : 'accepted'} here`,
        )
    }
  }
  expect(disagreements).toEqual([])
  expect(count).toBeGreaterThan(1500)
})
