import { describe, expect, test, vi } from 'vitest'
import { allPromptsTitles, firstPromptTitles, SessionTitleInvalidError } from '../../src/index.ts'
import { addTurn, APPEND, callBlock, CONFIG, typesOf, userMessage } from '../support/events.js'
import { openStore, scratch, storedEvents } from '../support/stores.js'

async function chat(provider) {
  const log = await openStore()
  const unregister = provider && log.titles.register(provider)
  const session = log.sessions.create('s')
  const say = (prompt, to = session) => log.recorder(to).run({ prompt, config: CONFIG, model: () => 'ok' })
  const title = async (of = session) => {
    await log.titles.settled(of)
    return log.titles.get(of)?.title
  }
  return { log, session, say, title, unregister }
}

describe('the fallback', () => {
  test.each([
    ['one two three four five six', 'one two three four five'],
    ['  \x1b[31mred\x1b[0m\n\u200btext\x1b]0;never closed', 'red text'],
    ['日本語'.repeat(9), `${'日本語'.repeat(4)}日`],
    ['😀'.repeat(20), '😀'.repeat(10)],
    ['\x07 \ufeff', undefined],
  ])('of %j is derived, not stored', async (prompt, title) => {
    const { sessions, titles } = await openStore()
    const session = sessions.create()
    session.append('user/message', { ...userMessage('context'), source: { kind: 'plugin', plugin: 'x' } }, APPEND)
    addTurn(session, prompt)
    await sessions.flush(session)
    expect([titles.get(session)?.title, session.seq]).toEqual([title, 10])
  })

  test('is stored once by the recorder', async () => {
    const { session, say } = await chat()
    await say('first')
    await say('second')
    expect(session.events.filter(({ type }) => type === 'session/title').map(({ data }) => data)).toEqual([
      { title: 'first', messageSeqs: [2], source: { kind: 'fallback' } },
    ])
  })
})

test('rename normalises and pins, and refresh unpins', async () => {
  const { sessions, titles } = await openStore(scratch(), { maxTitleBytes: 10 })
  const session = addTurn(sessions.create())
  expect(() => titles.rename(session, ' \u200b')).toThrow(SessionTitleInvalidError)
  expect(titles.rename(session, ' My\tlong title')).toMatchObject({
    title: 'My long ti',
    messageSeqs: [],
    source: { kind: 'user' },
    eventSeq: 9,
  })
  expect(await titles.refresh(session)).toMatchObject({ title: 'hello', source: { kind: 'fallback' }, eventSeq: 10 })
  await titles.refresh(session)
  expect(session.seq).toBe(11)
  await sessions.release(session)
  expect(() => titles.rename(session, 'late')).toThrow('not live')
})

describe('a model’s titles', () => {
  test('first-prompt: the request is stored before it is sent, once, and not for a fork', async () => {
    const model = vi.fn(async () => {
      expect(typesOf(await storedEvents(log.root, 's'))).toContain('session/title-llm-request')
      return ['A ', 'Title\n']
    })
    const { log, session, say, title } = await chat(firstPromptTitles(model))
    await say('first')
    expect(await title()).toBe('A Title')
    await say('second')
    const fork = log.sessions.fork(session, undefined)
    await say('third', fork)
    expect([await title(), await title(fork), model.mock.calls.length]).toEqual(['A Title', 'A Title', 1])
    expect(model.mock.calls[0][0]).toMatchObject({
      purpose: 'session-title',
      sessionId: 's',
      config: { ...CONFIG, maxTokens: 64 },
    })
    expect(log.titles.get(session).source).toEqual({
      kind: 'provider',
      provider: 'session-title-first-prompt-llm',
      model: CONFIG,
    })
    expect(() => log.titles.register(allPromptsTitles(model))).toThrow('already registered')
  })

  test('all-prompts: newer work aborts older, a pin stops it, and refresh overrides the pin', async () => {
    const signals = []
    const model = ({ messages, signal }) =>
      signals.push(signal) === 1 ? new Promise(() => {}) : `${JSON.parse(messages[0].content[0].text).length} prompts`
    const { log, session, say, title, unregister } = await chat(allPromptsTitles(model))
    await say('one')
    await say('two')
    expect([await title(), signals[0].aborted]).toEqual(['2 prompts', true])
    log.titles.rename(session, 'Mine')
    await say('three')
    expect(await title()).toBe('Mine')
    expect((await log.titles.refresh(session)).title).toBe('3 prompts')
    await unregister()
    await say('four')
    expect([await title(), log.warnings]).toEqual(['3 prompts', []])
  })

  test.each([
    [() => new Promise(() => {}), { timeoutMs: 5 }, 'no title came within'],
    [() => 'x', { maxInputBytes: 10 }, 'maxInputBytes'],
    [() => ' ', {}, 'visible text'],
    [() => ({ content: 'Cut', finishReason: 'max-tokens' }), {}, 'max-tokens'],
    [() => ({ content: [callBlock('c')] }), {}, 'called a tool'],
  ])('a failure keeps the fallback, with a warning, and rejects a refresh: %#', async (model, options, reason) => {
    const { log, session, say, title } = await chat(firstPromptTitles(model, options))
    await say('first')
    expect(await title()).toBe('first')
    expect(log.warnings).toMatchObject([{ code: 'TURNLOG_TITLE_FAILED', message: expect.stringContaining(reason) }])
    await expect(log.titles.refresh(session)).rejects.toThrow(reason)
  })

  test('a rename or a release cancels work under way', async () => {
    const answers = []
    const { log, session, say, title } = await chat(
      allPromptsTitles(() => new Promise((resolve) => answers.push(resolve))),
    )
    await say('one')
    log.titles.rename(session, 'Mine')
    answers[0]('Late')
    expect(await title()).toBe('Mine')
    const refreshing = log.titles.refresh(session).catch((error) => error.name)
    await log.close()
    expect([await refreshing, log.warnings]).toEqual(['AbortError', []])
  })

  test('a provider must cite prompts that it was offered, and needs a route', async () => {
    const { log, session, unregister } = await chat({
      id: 'mine',
      automatic: 'first-prompt',
      generate: async () => ({ title: 'T', messageSeqs: [0] }),
    })
    await expect(log.titles.refresh(addTurn(session))).rejects.toThrow('messageSeqs')
    await unregister()
    log.titles.register(firstPromptTitles(() => 'T'))
    await expect(log.titles.refresh(session)).rejects.toMatchObject({ code: 'SESSION_TITLE_NO_ROUTE' })
  })
})
