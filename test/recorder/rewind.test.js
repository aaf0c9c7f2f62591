import fc from 'fast-check'
import { expect, test } from 'vitest'
import { providerMessages, repairSession, requestFrom, textOf } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { CONFIG } from '../support/events.js'
import { inStore, openStore, scratch, storedEvents } from '../support/stores.js'

const tools = { look: { execute: () => 'seen '.repeat(20) } }
const compaction = { budget: 120, summarize: () => 'Gist.' }

/** Answers a prompt that begins with "tool" in two steps. */
function model({ messages }) {
  const last = messages.at(-1)
  const call = { type: 'tool-call', id: `call-${last.id}`, name: 'look', arguments: '{}' }
  return textOf(last).startsWith('tool') ? { content: [call] } : ['An ', `answer to ${last.id}.`]
}

const idsOf = (messages) => messages.map(({ id }) => id)
const isSummary = ({ source }) => source.plugin === 'compact'

onBackends(
  (newStore) =>
    test('after any turns, summaries and rewinds, the model is sent the end of what was not taken back', async () => {
      const log = await openStore(newStore())
      const action = fc.oneof(
        fc.constantFrom('plain', 'tool', 'plain', 'tool'),
        fc.constantFrom('plain', 'tool'),
        fc.record({ place: fc.nat(), branches: fc.boolean() }),
      )
      let sessions = 0
      const play = async (actions) => {
        let id = `s${sessions++}`
        let said = []
        for (const each of actions) {
          const session = await log.sessions.acquire(id, { history: false })
          const recorder = log.recorder(session)
          const choices = said.filter(({ source }) => source.kind !== 'tool')
          const chosen = choices[each.place % choices.length]
          let current = session
          if (typeof each === 'string') {
            const stop = log.sessions.on(
              'session/event',
              (_, { surfaceOp, data }) => surfaceOp === 'append' && said.push(data.message ?? data),
            )
            await recorder
              .run({ prompt: `${each} ${said.length}`, config: CONFIG, model, tools, compaction })
              .finally(stop)
          } else if (chosen && each.branches) {
            current = await recorder.branch(chosen.id)
            const place = said.indexOf(chosen) + 1
            said = said.slice(0, said[place]?.source.kind === 'tool' ? place + 1 : place)
          } else if (chosen) {
            await recorder.rewind(chosen.id)
            said = said.slice(0, said.indexOf(chosen))
            await expect(recorder.rewind(chosen.id)).rejects.toThrow('no prompt or answer')
          }
          const sent = providerMessages(current)
          const own = idsOf(sent.filter((message) => !isSummary(message)))
          expect(own).toEqual(idsOf(sent.some(isSummary) ? said.slice(said.length - own.length) : said))
          // A summary must not outlast any message that it stands for.
          await current.loadHistory()
          const { events } = current
          const covered = (seq) => {
            const { surfaceOp, data, sourceEventSeqs = [] } = events[seq]
            if (surfaceOp === 'append') return [data.message ?? data]
            return data.source?.plugin === 'compact' ? sourceEventSeqs.flatMap(covered) : []
          }
          const summarised = current.surface.nodes
            .filter((seq) => events[seq].data.source?.plugin === 'compact')
            .flatMap(covered)
          expect(idsOf(said)).toEqual(
            expect.arrayContaining(idsOf(summarised.filter((message) => !isSummary(message)))),
          )
          expect(idsOf(requestFrom(events)?.messages ?? [])).toEqual(idsOf(sent))
          id = current.id
          await Promise.all([session, current].map((owned) => log.sessions.release(owned)))
        }
      }
      await fc.assert(fc.asyncProperty(fc.array(action, { minLength: 4, maxLength: 20, size: 'max' }), play), {
        numRuns: 15,
      })
    }),
  ['files', 'postgres'],
)

test('a turn that is open is not rewound or branched', async () => {
  const log = await openStore()
  const recorder = log.recorder(log.sessions.create('s'))
  await recorder.turn(async (turn) => {
    turn.user('hello', undefined, 'mine')
    await expect(recorder.rewind('mine')).rejects.toThrow('middle of a turn')
    await expect(recorder.branch('mine')).rejects.toThrow('still writing')
  })
  await recorder.rewind('mine')
  expect(log.sessions.get('s').deriveMessages()).toEqual([])
})

test('a repair leaves a log with restored messages as it is', async () => {
  const root = scratch()
  await inStore(root, async (log) => {
    const recorder = log.recorder(log.sessions.create('s'))
    const replies = []
    for (let turn = 0; turn < 6; turn++)
      replies.push(await recorder.run({ prompt: 'tool', config: CONFIG, model, tools, compaction }))
    await recorder.rewind(replies[1].message.id)
  })
  const before = await storedEvents(root, 's')
  await inStore(root, (log) => repairSession(log, 's'))
  expect([JSON.stringify(before), await storedEvents(root, 's')]).toEqual([
    expect.stringContaining('restoredFrom'),
    before,
  ])
})
