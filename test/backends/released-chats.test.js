// The chats that a release stored must read the same and go on. Only public entry points are used here, so that these
// tests hold however the source is arranged.
import { expect, test, vi } from 'vitest'
import * as core from '../../src/index.ts'
import * as aiSdk from '../../src/integrations/ai-sdk/index.ts'
import { onBackends } from '../support/backends.js'
import { gist } from '../support/page.js'
import { chatServer, chatsWith, continueChat, NEXT_PROMPT, readChats } from '../support/released-chats.js'
import { releasedStore } from '../support/released-stores.js'
import { openStore } from '../support/stores.js'

const present = { core, aiSdk }

/** The release loaded these chats wrongly, so the page and the exports that it gave for them are not to be kept. */
const LOADED_WRONGLY = new Set([
  'approval-passed-over',
  'approval-with-prompt',
  'agents-blocked',
  'agents-cleared',
  'branch-of-deleted-branch',
])

const storedFacts = ({ header, title, state, usage, events }) => ({ header, title, state, usage, events })
/** A later release may add keys to what `load` gives, but it must not change any that the release gave. */
const withKeysOf = (released, page) => Object.fromEntries(Object.keys(released).map((key) => [key, page[key]]))

/** A call that was never approved has no result. The doctor reports that as a `request` fault, which needs no repair. */
const damageIn = async (log) => (await core.diagnose(log)).faults.filter(({ kind }) => kind !== 'request')

onBackends(
  (newStore, backend) => {
    async function openReleased() {
      const store = await releasedStore('c4d3db5', backend, newStore)
      return { ...store, log: await openStore(store.location) }
    }

    test('the chats of c4d3db5 read as that release read them', async () => {
      const { log, sessions, totals, found } = await openReleased()
      const chats = await readChats(present, log)
      expect(Object.keys(chats).sort()).toEqual(Object.keys(sessions).sort())
      for (const [id, released] of Object.entries(sessions)) {
        expect.soft(storedFacts(chats[id]), id).toEqual(storedFacts(released))
        if (LOADED_WRONGLY.has(id)) continue
        expect.soft(withKeysOf(released.page, chats[id].page), `the page of ${id}`).toEqual(released.page)
        expect.soft(chats[id].exports, `the exports of ${id}`).toEqual(released.exports)
      }
      expect(await log.query.totals()).toEqual(totals)
      for (const [word, ids] of Object.entries(found)) expect.soft(await chatsWith(log, word), word).toEqual(ids)
      expect([await damageIn(log), log.warnings]).toEqual([[], []])
    })

    test('each chat answers a new prompt, and its model is sent what that release would send', async () => {
      const { log, sessions } = await openReleased()
      const server = chatServer(present, log)
      const exchange = [
        ['asks', NEXT_PROMPT],
        ['says', 'This is answer 1.'],
      ]
      for (const [id, { sentNext }] of Object.entries(sessions)) {
        const { page, runs, sent } = await continueChat(present, log, id)
        const { messages, status } = await server.call('GET', id)
        // The release's routes sent the model the answer that the guardrail had blocked, because the page showed it.
        if (id !== 'agents-blocked') expect.soft(sent, `the request of ${id}`).toEqual(sentNext)
        expect.soft([gist(page.shown.slice(-2)), status, runs], id).toEqual([exchange, 'idle', []])
        expect.soft(messages.slice(-2), `a reload of ${id}`).toEqual(page.shown.slice(-2))
      }
      expect([await damageIn(log), log.warnings]).toEqual([[], []])
    })

    test('the approval that waits can be granted, and its tool runs once', async () => {
      const server = chatServer(present, (await openReleased()).log)
      const page = await server.openPage('approval-waiting')
      await page.addToolApprovalResponse({ id: page.partsIn('approval-requested')[0].approval.id, approved: true })
      await page.sendMessage()
      expect([page.error, server.runs, gist(page.shown).at(-1)]).toEqual([
        undefined,
        ['pay'],
        ['says', 'This is answer 1.'],
      ])
      expect(page.partsIn('output-available')).toMatchObject([{ output: { done: 'pay' } }])
      const { messages, status } = await server.call('GET', page.id)
      expect([messages, status]).toEqual([page.shown, 'idle'])
    })

    test('a watcher finds the answer that was left interrupted, and finishes it', async () => {
      // A watcher leaves old turns alone by default, and the fixture gets older.
      const server = chatServer(present, (await openReleased()).log, { watch: { maxAgeMs: Number.MAX_SAFE_INTEGER } })
      await vi.waitFor(async () => expect((await server.call('GET', 'left-interrupted')).status).toBe('idle'), 30_000)
      const page = await server.openPage('left-interrupted')
      expect([server.runs, gist(page.shown).at(-1)]).toEqual([['look'], ['says', 'This is answer 1.']])
    })
  },
  ['files', 'sqlite', 'postgres'],
)
