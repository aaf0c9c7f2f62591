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

/** The release loaded these chats wrongly. Their right values are in a test of their own. */
const LOADED_WRONGLY = new Set(['approval-passed-over', 'approval-with-prompt', 'agents-blocked', 'agents-cleared'])
/** The first two had a stand-in for a result beside the true one. The last had an id that Anthropic refuses. */
const EXPORTED_WRONGLY = ['recovered-safe-tool openai', 'recovered-safe-tool anthropic', 'imported-openai anthropic']
/** The model is now told that a call which a prompt has passed over did not run. */
const asToldNow = (sent) => JSON.parse(JSON.stringify(sent).replace(/No result was recorded[^"]*/, NOT_RUN))
const NOT_RUN = 'This call was not run. It needed approval, and the conversation went on without that.'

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
        for (const [format, exported] of Object.entries(released.exports))
          if (!EXPORTED_WRONGLY.includes(`${id} ${format}`))
            expect.soft(withKeysOf(exported, chats[id].exports[format]), `the export of ${id}`).toEqual(exported)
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
        const withoutBlocked = id === 'agents-blocked' ? sentNext.toSpliced(-2, 1) : sentNext
        expect
          .soft(sent, `the request of ${id}`)
          .toEqual(id === 'approval-waiting' ? asToldNow(sentNext) : withoutBlocked)
        expect.soft([gist(page.shown.slice(-2)), status, runs], id).toEqual([exchange, 'idle', []])
        expect.soft(messages.slice(-2), `a reload of ${id}`).toEqual(page.shown.slice(-2))
      }
      expect([await damageIn(log), log.warnings]).toEqual([[], []])
    })

    test('the chats that the release read wrongly have their right values', async () => {
      const chats = await readChats(present, (await openReleased()).log)
      const callsIn = (id) => chats[id].page.messages.map(({ parts }) => parts.filter(({ toolCallId }) => toolCallId))
      expect(callsIn('approval-passed-over')).toMatchObject([[], [{ state: 'output-denied' }], [], []])
      expect(callsIn('approval-with-prompt')).toMatchObject([[], [{ output: { done: 'pay' } }], [], []])
      const { page: blocked, exports } = chats['agents-blocked']
      expect([blocked.messages.length, blocked.blocked, exports.ui.messages]).toEqual([
        3,
        [blocked.messages[2].id],
        blocked.messages,
      ])
      expect(chats['agents-cleared'].page).toEqual({
        messages: [expect.anything(), expect.anything()],
        status: 'idle',
        authors: expect.anything(),
      })
      expect(chats['recovered-safe-tool'].exports.openai.messages.filter(({ role }) => role === 'tool')).toMatchObject([
        { content: '{"done":"look"}' },
      ])
    })

    test.each([
      ['edited', 2],
      ['edited-twice', 3],
      ['edited-before-summary', 2],
      ['regenerated', 2],
      ['regenerated-earlier', 2],
      ['regenerated-twice', 3],
    ])('each version of %s can be made current, and is then sent to the model', async (id, count) => {
      const { log } = await openReleased()
      const chat = aiSdk.crashSafe(log.tenant('ann'), id)
      const before = await chat.load()
      const [ids] = Object.values(before.versions)
      const seen = new Set()
      for (const versionId of ids) {
        await chat.selectVersion(versionId)
        const { messages, versions } = await chat.load()
        const session = await log.sessions.resume(id)
        const sent = session.deriveMessages().filter(({ source }) => source.kind === 'user')
        await log.sessions.release(session)
        expect([versions[versionId], sent.map(core.textOf).at(-1)]).toEqual([
          ids,
          gist(messages).findLast(([kind]) => kind === 'asks')[1],
        ])
        seen.add(JSON.stringify(messages))
      }
      expect([seen.size, await chat.load()]).toEqual([count, before])
    })

    test('a file is found by its name, and erasing reaches the branch of a deleted branch', async () => {
      const { log } = await openReleased()
      const { items } = await chatServer(present, log).call('GET', '?q=invoice.pdf')
      expect(items.map(({ id }) => id)).toContain('attachment')
      const [{ id }] = (await aiSdk.crashSafe(log, 'root-of-deleted-branch').load()).messages
      const { changed } = await core.eraseMessage(log, 'branch-of-deleted-branch', id, { force: true })
      expect(changed.map((each) => each.id).sort()).toEqual(['branch-of-deleted-branch', 'root-of-deleted-branch'])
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
