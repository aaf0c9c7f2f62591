// Random lives of one chat. After each step the page, each export, search, the transcript and the next request agree.
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import { eraseMessage, eraseText, exportChat, providerMessages, Session } from '../../src/index.ts'
import { onBackends } from '../support/backends.js'
import { Life, MOVES, tokensIn } from '../support/conversation-life.js'
import { times } from '../support/effort.js'
import { plain, withoutEarlierOutcomes } from '../support/page.js'

vi.spyOn(console, 'error').mockImplementation(() => {})

const RUNS = Number(process.env.LIVES ?? times({ quick: 12, thorough: 40 }))
const pick = (list, place) => list[place % list.length]
const isSaid = (token) => !token.startsWith('r')
const isAgents = (way) => way.endsWith('agents')

/** Each gives a prompt, and finishes an interrupted turn. */
const WAYS = {
  'page of the sdk': {
    prompt: (life, text) => onPage(life, 'sdk', (page) => page.sendMessage({ text })),
    recover: (life) => life.chat.recover(life.sdkOptions),
  },
  'page of the agents': {
    prompt: (life, text) => onPage(life, 'agents', (page) => page.sendMessage({ text })),
    recover: (life) => onPage(life, 'agents', (page) => page.sendMessage()),
  },
  sdk: {
    prompt: async (life, prompt) => (await life.chat.streamText({ ...life.sdkOptions, prompt })).consumeStream(),
    recover: (life) => life.chat.recover(life.sdkOptions),
  },
  agents: {
    prompt: async (life, text) => (await life.agentsChat.run(life.agent, text, { stream: true })).completed,
    recover: (life) => life.agentsChat.recover({ agent: life.agent }),
  },
  recorder: {
    prompt: (life, prompt) => life.withRecorder((recorder) => recorder.run({ ...life.recorderOptions, prompt })),
    recover: (life) => life.withRecorder((recorder) => recorder.recover(life.recorderOptions)),
  },
}

/** Keeps the page, which is then compared with a reload. */
async function onPage(life, framework, act) {
  const page = await life.page(framework)
  await act(page)
  life.livePage = page
}

/** An action that runs a turn. */
const turn = (act) => (life, step, loaded) => {
  Object.assign(life, {
    move: step.move,
    compacts: step.compacts,
    way: step.way,
    isGuarded: step.flag || step.move === 'blocked answer',
  })
  life.isGuarded &&= isAgents(step.way)
  return life.run(() => act(life, step, loaded))
}

const frameworkOf = (way) => (isAgents(way) ? 'agents' : 'sdk')

/** Takes back a message and all that follows it. What stays must be what was there before it. */
const takeBack = (role, act) => async (life, step, loaded) => {
  const message = pick(
    loaded.messages.filter((each) => each.role === role),
    step.place,
  )
  if (!message) return
  const kept = loaded.messages.slice(0, loaded.messages.indexOf(message))
  life.way = isAgents(step.way) ? 'page of the agents' : 'page of the sdk'
  await turn(() => onPage(life, frameworkOf(step.way), (page) => act(life, page, message.id)))(life, {
    ...step,
    way: life.way,
  })
  const { messages, versions = {} } = await life.chat.load()
  // Any edit of an erased prompt could be an older tab's retry, so it is refused.
  if (life.livePage?.error?.message.includes('"erased"')) {
    life.livePage = undefined
    return expect([life.erased.size > 0, plain(messages)]).toEqual([true, loaded.messages])
  }
  expect(tokensIn(messages.slice(0, kept.length))).toEqual(tokensIn(kept))
  expect(tokensIn(messages).filter((token) => tokensIn(loaded.messages.slice(kept.length)).includes(token))).toEqual([])
  const next = messages[kept.length]
  if (next && tokensIn(message).length > 0) expect(versions[next.id]?.length).toBeGreaterThan(1)
}

const ACTIONS = {
  prompt: turn((life, { way }) => WAYS[way].prompt(life, `Say ${life.token('q')} now.`)),
  async recover(life, _, { status }) {
    if (status !== 'interrupted' || life.wasRewound) return
    await life.run(() => WAYS[life.way].recover(life))
    expect((await life.chat.load()).status).not.toBe('interrupted')
  },
  async reply(life, { flag, place }, { status }) {
    if (status !== 'waiting') return
    const framework = life.waitsIn.get((await life.chat.load()).messages.at(-1).id)
    life.way = framework === 'agents' ? 'page of the agents' : 'page of the sdk'
    life.isGuarded = false
    const act = async (page) => {
      await page.addToolApprovalResponse({ id: page.partsIn('approval-requested')[0].approval.id, approved: flag })
      await page.sendMessage(place === 0 ? { text: `And ${life.token('q')} too.` } : undefined)
    }
    const runs = life.runs.length
    await life.run(() => onPage(life, framework, act))
    const wasPassedOver = place === 0 && framework === 'agents'
    expect([life.livePage.error, life.runs.length - runs]).toEqual([undefined, flag && !wasPassedOver ? 1 : 0])
  },
  regenerate: takeBack('assistant', (_, page, messageId) => page.regenerate({ messageId })),
  edit: takeBack('user', (life, page, messageId) =>
    page.sendMessage({ text: `No, ${life.token('q')} then.`, messageId }),
  ),
  async select(life, { place }, { versions = {} }) {
    const messageId = pick(
      Object.entries(versions).flatMap(([own, ids]) => ids.filter((id) => id !== own)),
      place,
    )
    if (!messageId) return
    await life.call(`/${life.id}/select`, { messageId })
    life.wasRewound = true
    const { messages } = await life.chat.load()
    const chosen = messages.find(({ id }) => id === messageId)
    const asItWas = life.history.findLast((earlier) => tokensIn(earlier).includes(tokensIn(chosen)[0]))
    if (asItWas) expect(tokensIn(messages)).toEqual(tokensIn(asItWas).filter((token) => !life.erased.has(token)))
  },
  async branch(life, { place }, { messages }) {
    const message = pick(messages, place)
    if (!message) return
    life.id = (await life.call(`/${life.id}/branch`, { messageId: message.id })).id
    life.wasRewound = true
    life.history = []
    expect(tokensIn((await life.chat.load()).messages)).toEqual(
      tokensIn(messages.slice(0, messages.indexOf(message) + 1)),
    )
  },
  async erase(life, { place, flag }, { messages }) {
    const message = pick(messages, place)
    const token = message && pick(tokensIn(message), place)
    if (!token) return
    await (flag ? eraseText(life.log, life.id, token) : eraseMessage(life.log, life.id, message.id))
    const { events } = await life.log.persistence.readFrom(life.id, 0)
    const left = new Set(tokensIn(events.filter(({ type }) => type !== 'session/title')))
    const after = tokensIn((await life.chat.load()).messages)
    const gone = flag ? [token] : tokensIn(message)
    expect([after, gone.filter((each) => left.has(each))]).toEqual([
      tokensIn(messages).filter((each) => !gone.includes(each)),
      [],
    ])
    for (const each of tokensIn(life.history)) if (!left.has(each)) life.erased.add(each)
  },
}

async function pagedMessages(chat, limit) {
  const all = { messages: [], versions: {} }
  for (let page = {}, isFirst = true; isFirst || page.before !== undefined; isFirst = false) {
    page = await chat.load({ limit, before: page.before })
    all.messages.unshift(...page.messages)
    Object.assign(all.versions, page.versions)
  }
  return all
}

/** The ids of the calls and of the results in a provider's messages. */
const idsIn = (messages, pattern) => [...JSON.stringify(messages).matchAll(pattern)].map(([, id]) => id)
const PAIRS = {
  openai: [/"id":"(call\w+)"/g, /"tool_call_id":"(\w+)"/g],
  anthropic: [/"tool_use","id":"(\w+)"/g, /"tool_use_id":"(\w+)"/g],
}

async function modelsView(log, id) {
  const { events } = await log.persistence.inspect(id)
  const sent = providerMessages(Session.create(id, events))
  const entries = await log.query.readTranscript(id)
  const keptOut = events.filter(({ data }, index) => events[index - 1]?.data.reason === 'input-guardrail' && data)
  return {
    sent,
    keptOut: tokensIn(keptOut.flatMap(({ sourceEventSeqs }) => sourceEventSeqs.map((seq) => events[seq]))),
    transcript: { entries, messages: entries.filter(({ kind }) => kind === 'message') },
  }
}

async function checkReaders(life, { place }) {
  const { log, id, chat } = life
  const loaded = plain(await chat.load())
  const { messages, status, versions = {}, blocked = [] } = loaded
  if (messages.length === 0) return loaded
  const onPage = tokensIn(messages)
  expect(new Set(onPage).size, 'each text is shown once').toBe(onPage.length)
  expect(new Set(messages.map((each) => each.id)).size).toBe(messages.length)
  expect(plain(await pagedMessages(chat, 1 + place))).toEqual({ messages, versions })
  const unsettled = messages
    .slice(0, -1)
    .flatMap(({ parts }) => parts.filter(({ state }) => /^(input|approval)-|streaming/.test(state)))
  expect(unsettled).toEqual([])
  if (life.livePage && !life.wasKilled) {
    const shown = (list) =>
      withoutEarlierOutcomes(list).filter(({ parts }) => parts.some(({ type }) => type !== 'step-start'))
    expect(tokensIn(life.livePage.shown).toSorted(), 'the live page').toEqual(onPage.toSorted())
    expect(shown(life.livePage.shown).map((each) => each.id)).toEqual(shown(messages).map((each) => each.id))
  }

  const ui = await exportChat(log, id, { format: 'ui' })
  expect(ui.messages).toEqual(messages)
  expect(tokensIn([ui, life.livePage?.shown]).filter((token) => life.forbidden.has(token))).toEqual([])

  // The model is not sent a prompt that was blocked. Text that was cut off reaches it with the next prompt.
  const { sent, keptOut, transcript } = await modelsView(log, id)
  const wasKeptOut = (message) => blocked.includes(message.id) && keptOut.includes(tokensIn(message)[0])
  const isCutOff = (token) =>
    token === onPage.at(-1) &&
    ['failed', 'interrupted', 'idle'].includes(status) &&
    !tokensIn(transcript.messages).includes(token)
  const expected = tokensIn(messages.filter((message) => !wasKeptOut(message))).filter((token) => !isCutOff(token))
  for (const [format, [callPattern, resultPattern]] of Object.entries(PAIRS)) {
    const exported = (await exportChat(log, id, { format })).messages
    expect(tokensIn(exported), format).toEqual(expected)
    const [made, answered] = [idsIn(exported, callPattern), idsIn(exported, resultPattern)]
    expect(answered, format).toEqual(status === 'waiting' ? made.slice(0, -1) : made)
  }
  const sentTokens = tokensIn(sent)
  const unchecked = sentTokens.filter((token) => !onPage.includes(token))
  expect(unchecked, 'only an answer that awaits its guardrails is sent unseen').toEqual(
    unchecked.length > 0 ? sentTokens.slice(-1) : [],
  )
  const seen = sentTokens.filter((token) => onPage.includes(token))
  // A prompt that was being worked on stays, before the summary of that work.
  const lastSummary = sent.findLastIndex(({ source }) => source.plugin === 'compact')
  const recent = tokensIn(sent.slice(lastSummary + 1)).filter((token) => onPage.includes(token))
  expect(recent, 'the next request').toEqual(
    lastSummary < 0 ? expected : expected.slice(expected.length - recent.length),
  )
  expect(seen, 'the order of the next request').toEqual(expected.filter((token) => seen.includes(token)))
  expect(tokensIn(transcript.entries), 'the transcript').toEqual(expect.arrayContaining(onPage))
  expect(tokensIn(ui), 'all that the user wrote').toEqual(
    expect.arrayContaining(tokensIn(transcript.messages).filter((token) => token.startsWith('q'))),
  )

  const said = tokensIn(transcript.entries).filter(isSaid)
  for (const token of new Set([pick(said, place), said.at(-1), said.at(-2)].filter(Boolean))) {
    const found = (await life.call(`?q=${token}`)).items.find((item) => item.id === id)
    const isFindable = expected.includes(token) || tokensIn(messages.filter(wasKeptOut)).includes(token)
    expect(found?.snippet?.includes(token) ?? false, `a search for ${token}`).toBe(isFindable)
  }
  expect(new Set(life.runs).size).toBe(life.runs.length)
  return loaded
}

const step = fc.record({
  action: fc.constantFrom(
    ...Object.keys(ACTIONS),
    'prompt',
    'prompt',
    'prompt',
    'recover',
    'reply',
    'select',
    'regenerate',
  ),
  way: fc.constantFrom(...Object.keys(WAYS), 'page of the sdk', 'page of the agents'),
  move: fc.constantFrom(...MOVES, 'plain', 'tool', 'pay'),
  compacts: fc.nat(3).map((number) => number === 3),
  flag: fc.boolean(),
  place: fc.nat(5),
})

onBackends(
  (newStore) =>
    test('every reader agrees, after any life', { timeout: RUNS * 20_000 }, async () => {
      const location = newStore()
      let count = 0
      async function play(steps) {
        const life = await new Life(location, `chat-${count++}`).open()
        Object.assign(life, { history: [], erased: new Set(), waitsIn: new Map() })
        try {
          let loaded = { messages: [] }
          for (const given of steps) {
            // An open turn is usually settled by the step that follows it.
            const settling = { waiting: 'reply', interrupted: 'recover' }[loaded.status]
            const each = settling && given.place % 3 < 2 ? { ...given, action: settling } : given
            if (['prompt', 'edit', 'regenerate'].includes(each.action)) life.wasRewound = false
            life.livePage = undefined
            await ACTIONS[each.action](life, each, loaded)
            loaded = await checkReaders(life, each)
            life.history.push(loaded.messages)
            const lastId = loaded.messages.at(-1)?.id
            if (loaded.status === 'waiting' && !life.waitsIn.has(lastId))
              life.waitsIn.set(lastId, frameworkOf(life.way))
          }
        } finally {
          await life.store.close().catch(() => {})
        }
      }
      await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 16, size: 'max' }), play), {
        numRuns: RUNS,
        includeErrorInReport: true,
        timeout: 60_000,
      })
    }),
  process.env.LIVES ? ['sqlite'] : ['files', 'sqlite', 'postgres'],
)
