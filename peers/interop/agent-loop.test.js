import { expect, test } from 'vitest'
import { pathOf, runNode } from '../../test/support/processes.js'
import { scratch, storedEvents } from '../../test/support/stores.js'

const play = (...args) => runNode([pathOf('peers/interop/scenes.mjs'), ...args])

/** Without times, random ids, and each program's own words for an interrupted call. */
function comparable(events) {
  const text = JSON.stringify(events, (key, value) => {
    if (key === 'time') return undefined
    return String(value?.id).startsWith('interrupted-tool-result')
      ? { ...value, content: value.content.map((block) => ({ ...block, content: [] })) }
      : value
  })
  return JSON.parse(text.replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, 'id'))
}

test('dsh’s agent loop writes the same logs on turnlog’s services as on its own', async () => {
  const logs = {}
  for (const services of ['dsh', 'turnlog']) {
    const root = scratch()
    expect(play(services, root, 'first'), services).toMatchObject({ signal: 'SIGKILL', stderr: '' })
    expect(play(services, root, 'second'), services).toMatchObject({ status: 0, stderr: '' })
    logs[services] = await Promise.all(['main', 'copy', 'child'].map((id) => storedEvents(root, id).then(comparable)))
  }
  expect(logs.turnlog).toEqual(logs.dsh)
  const endings = logs.turnlog[0].filter(({ type }) => type === 'turn/end').map(({ data }) => data.reason.kind)
  expect(endings).toEqual(['completed', 'completed', 'aborted', 'interrupted', 'completed'])
})

test('titles come from ctx.llm, and the five tools work on ctx.tools', async () => {
  const root = scratch()
  expect(play('turnlog', root, 'extras')).toMatchObject({ status: 0, stderr: '' })
  const events = await storedEvents(root, 'asker')
  expect(events.findLast(({ type }) => type === 'session/title').data.title).toBe('A Scripted Title')
  expect(events.find(({ type }) => type === 'tool/result').data.message.content[0].content[0].text).toMatch(
    /Session "earlier"[^]*a zebra/,
  )
})
