import { Agent } from '@openai/agents-core'
import { jsonSchema, tool } from 'ai'
import { expect, onTestFinished, test, vi } from 'vitest'
import { Database } from '../../src/backends/sqlite/driver.ts'
import { layoutOf, upgradeForReading } from '../../src/backends/sqlite/layout.ts'
import { assignTenant, diagnose, removeSessions, Session, vacuum } from '../../src/index.ts'
import { crashSafe } from '../../src/integrations/ai-sdk/index.ts'
import { crashSafe as crashSafeAgents } from '../../src/integrations/openai-agents/index.ts'
import { onBackends } from '../support/backends.js'
import { addTurn } from '../support/events.js'
import { schemaOf, sql } from '../support/postgres.js'
import { releasedStore } from '../support/released-stores.js'
import * as agents from '../support/scripted-agents.js'
import { says, scriptedModel } from '../support/scripted-model.js'
import { openStore } from '../support/stores.js'

const INVOICE = Buffer.from('the only copy of an invoice')

async function filesSentBy(log, id) {
  const model = scriptedModel([[says('ok')]])
  await crashSafe(log, id).generateText({ model, prompt: 'Again?' })
  return model.prompts[0]
    .flatMap(({ content }) => content)
    .flatMap(({ data }) => (data ? [Buffer.from(data.data)] : []))
}

const found = async (log, query) =>
  (await log.query.searchSessions({ query })).items.map(({ header }) => header.id).sort()

onBackends(
  (newStore, backend) => {
    async function openReleased() {
      const store = await releasedStore('47352ae', backend, newStore)
      return { ...store, log: await openStore(store.location) }
    }

    test('a store of 47352ae reads as that release read it', async () => {
      const { log, sessions, totals } = await openReleased()
      const summaries = await log.query.summarizeSessions()
      expect(summaries.map(({ header }) => header.id).sort()).toEqual(Object.keys(sessions).sort())
      for (const { header, title, state, usage } of summaries) {
        const { page, ...expected } = sessions[header.id]
        const { events } = await log.persistence.readFrom(header.id, 0)
        expect({ header, title, state, usage, events }).toEqual(expected)
        expect((await crashSafe(log, header.id).load()).messages).toEqual(page.messages)
      }
      expect(await log.query.totals()).toEqual(totals)
      expect([await found(log, 'zebra'), await found(log, 'invoice')]).toEqual([
        ['long'],
        ['child', 'files', 'grandchild'],
      ])
      expect((await diagnose(log)).faults).toEqual([])
    })

    test('its sessions get their summaries in steps that can be stopped, and can be given a tenant', async () => {
      const { log, sessions, location } = await openReleased()
      const stop = new AbortController()
      const onProgress = ({ done }) => done === 2 && stop.abort(new Error('stopped'))
      await expect(log.query.pageSessions({ limit: 1 }, { signal: stop.signal, onProgress })).rejects.toThrow('stopped')
      await log.sessions.release(addTurn(await log.sessions.resume('long')))
      const { items } = await (await openStore(location)).query.pageSessions({ subagents: true })
      expect(items[0].header.id).toBe('long')
      const shown = ({ header, title, state, usage }) => ({ header, title, state, usage })
      for (const item of items.slice(1)) expect(shown(item)).toEqual(shown(sessions[item.header.id]))
      expect(items).toHaveLength(Object.keys(sessions).length)

      expect((await assignTenant(log, ['grandchild'], 'a', { force: true })).problems).toEqual([])
      expect(await filesSentBy(log.tenant('a'), 'grandchild')).toEqual([INVOICE])
    })

    test.runIf(backend !== 'files')('a worker of that release is refused its next write', async () => {
      const { log, location } = await openReleased()
      await log.persistence.list()
      // These are the statements with which it appends.
      const writing = async () => {
        if (backend === 'postgres')
          return sql(location, `SELECT ${schemaOf(location)}.append(1, 1, 1, false, 1, 0, 1, 1, '{0,1}', '{0,0}', '')`)
        const database = new Database(location.slice('sqlite:'.length))
        onTestFinished(() => database.close())
        return database.exec('UPDATE sessions SET length = length + 1 WHERE key = 1')
      }
      await expect(writing()).rejects.toThrow('upgrade turnlog in this process')
    })

    test.runIf(backend === 'sqlite')('a file that cannot be written opens without being migrated', async () => {
      const { location, sessions } = await releasedStore('47352ae', backend, newStore)
      const database = new Database(location.slice('sqlite:'.length), { readOnly: true })
      upgradeForReading(database, location, layoutOf(database, location))
      expect(database.all('SELECT id, tag FROM logs')).toHaveLength(Object.keys(sessions).length)
      expect([database.all('SELECT * FROM intents'), layoutOf(database, location)]).toEqual([[], 1])
      database.close()
    })

    test('its sessions go on: compacted, crashed, and waiting for approval in either framework', async () => {
      const { log, sessions } = await openReleased()
      const long = await log.sessions.resume('long')
      expect(long.deriveMessages()).toEqual(Session.create('long', sessions.long.events).deriveMessages())
      await log.sessions.release(addTurn(long, 'giraffe'))
      expect([await found(log, 'giraffe'), await found(log, 'zebra')]).toEqual([['long'], ['long']])

      const { recovery } = await log.sessions.resume('crashed')
      expect(recovery.closers[0].data.error.code).toBe('TOOL_OUTCOME_UNKNOWN')

      const execute = vi.fn(() => 'refunded')
      const { approval } = sessions.approval.page.messages[1].parts.find((part) => part.approval)
      await crashSafe(log, 'approval').generateText({
        model: scriptedModel([[says('Done.')]]),
        tools: { refund: tool({ inputSchema: jsonSchema({}), needsApproval: true, execute }) },
        messages: [
          { role: 'tool', content: [{ type: 'tool-approval-response', approvalId: approval.id, approved: true }] },
        ],
      })
      const model = new agents.ScriptedModel([[agents.says('Done.')]])
      const agent = new Agent({
        name: 'Clerk',
        model,
        tools: [agents.toolOf('refund', execute, { needsApproval: true })],
      })
      const chat = crashSafeAgents(log, 'paused')
      const state = await chat.paused(agent)
      state.approve(state.getInterruptions()[0])
      expect((await chat.run(agent, state)).finalOutput).toBe('Done.')
      expect(execute).toHaveBeenCalledTimes(2)
    })

    test('it can be vacuumed, and its forks keep their file when their ancestors go', async () => {
      const { log, sessions } = await openReleased()
      expect((await vacuum(log)).problems).toEqual([])
      expect((await log.persistence.readFrom('long', 0)).events).toEqual(sessions.long.events)
      expect((await removeSessions(log, ['files', 'child'])).problems).toEqual([])
      expect(await filesSentBy(log, 'grandchild')).toEqual([INVOICE])
    })
  },
  ['files', 'sqlite', 'postgres'],
)
