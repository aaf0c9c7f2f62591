import { realpathSync } from 'node:fs'
import { Client } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { expect, onTestFinished, test } from 'vitest'
import { sessionTools } from '../../src/index.ts'
import { addTurn, CONFIG } from '../support/events.js'
import { pathOf } from '../support/processes.js'
import { openStore, scratch } from '../support/stores.js'

const NAMES = ['session_search', 'session_event_search', 'session_trace', 'session_event_trace', 'session_event_read']

async function twoProjects(cwd = '/mine') {
  const log = await openStore()
  const make = (id, meta) => addTurn(log.sessions.create(id, { meta }), `deploy ${id}`)
  make('secret', { cwd: `${cwd}/other` })
  make('sibling', { cwd })
  const me = make('me', { cwd, parentSession: 'secret' })
  make('hidden-kid', { cwd: '/other', parentSession: 'me' })
  make('hidden-grandkid', { cwd, parentSession: 'hidden-kid' })
  const callAs = (caller, options) => (name, input) =>
    sessionTools(log.query, caller, options)
      .find((tool) => tool.name === name)
      .execute(input)
  return { log, me, callAs, call: callAs(me) }
}

test('a caller reaches its own directory only, and cannot tell forbidden from missing', async () => {
  const { call } = await twoProjects()
  expect(
    (await call('session_search', { query: 'deploy', session_ids: null })).match(/^Session "[^"]+"/gm).sort(),
  ).toEqual(['Session "hidden-grandkid"', 'Session "sibling"'])
  expect(await call('session_search', { query: 'deploy', include_root_sessions: true })).toMatch(
    /^Session "sibling".*titled "deploy sibling"\n.*\nMatches: 1/,
  )
  expect(await call('session_search', { query: 'deploy', parent_session_ids: ['hidden-kid'] })).toBe('Matches: 0.')
  expect(await call('session_trace', {})).not.toMatch(/secret|hidden/)
  for (const name of NAMES.slice(1)) {
    const input = {
      ...(name.endsWith('search') && { query: 'deploy' }),
      ...(/event_(trace|read)/.test(name) && { seq: 2 }),
    }
    const [forbidden, missing] = await Promise.all(
      ['secret', 'absent'].map((session_id) => call(name, { ...input, session_id }).catch((error) => error)),
    )
    expect([forbidden.code, forbidden.message]).toEqual(['SESSION_QUERY_TOOL_UNAUTHORIZED', missing.message])
    expect(await call(name, { ...input, session_id: 'sibling' })).toContain('sibling')
  }
})

test('a caller with no directory reaches only itself', async () => {
  const { log, callAs } = await twoProjects()
  addTurn(log.sessions.create('homeless'))
  const call = callAs(log.sessions.create('alone'))
  await expect(call('session_search', { query: 'x' })).rejects.toMatchObject({
    code: 'SESSION_QUERY_TOOL_UNAUTHORIZED',
  })
  await expect(call('session_trace', { session_id: 'homeless' })).rejects.toMatchObject({
    code: 'SESSION_QUERY_TOOL_UNAUTHORIZED',
  })
  await expect(call('session_event_search', { query: 'x' })).rejects.toMatchObject({
    code: 'SESSION_QUERY_TOOL_NO_CURRENT_STEP',
  })
})

test('arguments are checked, and results are capped', async () => {
  const { me, call, callAs } = await twoProjects()
  await expect(call('session_search', { query: 'x', created_at_from: '2027-01-01T00:00' })).rejects.toThrow(
    'Z or an offset',
  )
  await expect(call('session_search', { query: 'x', event_types: [] })).rejects.toThrow('event_types')
  expect(await callAs(me, { maxSearchResults: 1 })('session_search', { query: 'deploy' })).toContain(
    'the best 1 matches',
  )
  expect((await call('session_event_read', { seq: 2, before: 1 })).split('\n')).toEqual([
    'seq 1, "step/start"',
    JSON.stringify(me.events[2]),
  ])
})

test('in a recorded turn, a search of the caller’s session stops before the step that asks', async () => {
  const { log, me } = await twoProjects()
  const ask = {
    content: [{ type: 'tool-call', id: 'c', name: 'session_event_search', arguments: '{"query":"deploy"}' }],
  }
  const model = ({ messages }) => messages.at(-1).content[0].content?.[0].text ?? ask
  const { text } = await log
    .recorder(me)
    .run({ prompt: 'deploy again', config: CONFIG, model, tools: sessionTools(log.query, me) })
  expect(text).toMatch(/^seq 2, user\/message.*deploy me\nMatches: 1/)
})

test('an MCP client lists and calls the tools, and cannot reach another directory', async () => {
  const cwd = realpathSync(scratch())
  const { log } = await twoProjects(cwd)
  await log.close()
  const client = new Client({ name: 'test', version: '0' })
  await client.connect(
    new StdioClientTransport({
      command: process.execPath,
      args: [pathOf('dist/cli.js'), 'mcp', '--store', log.root],
      cwd,
    }),
  )
  onTestFinished(() => client.close())
  const { tools } = await client.listTools()
  expect(tools.map(({ name }) => name)).toEqual(NAMES)
  expect(tools[0].inputSchema).toMatchObject({
    required: ['query'],
    properties: { query: { type: 'string', description: expect.any(String) } },
  })
  const call = (name, input) => client.callTool({ name, arguments: input })
  const [{ text }] = (await call('session_search', { query: 'deploy' })).content
  expect([text.includes('sibling'), text.includes('secret')]).toEqual([true, false])
  expect((await call('session_event_read', { session_id: 'me', seq: 2 })).content[0].text).toContain('deploy me')
  expect(await call('session_event_read', { session_id: 'secret', seq: 2 })).toMatchObject({
    isError: true,
    content: [{ text: expect.not.stringContaining('deploy') }],
  })
  expect(await call('session_trace', {})).toMatchObject({
    isError: true,
    content: [{ text: expect.stringContaining('Give session_id') }],
  })
})
