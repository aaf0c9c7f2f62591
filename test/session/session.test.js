import { describe, expect, onTestFinished, test } from 'vitest'
import * as z from 'zod'
import {
  canonicalHeader,
  foldRequestHeader,
  foldSurface,
  headerEquals,
  interruptedTurnClosers,
  KNOWN_SESSION_EVENT_TYPES,
  registerEventType,
  Session,
  SessionFormatUnsupportedError,
  SessionValidationError,
} from '../../src/index.ts'
import {
  addTurn,
  addUnfinishedTurn,
  APPEND,
  assistantMessage,
  callBlock,
  closeStep,
  CONFIG,
  openStep,
  resultMessage,
  text,
  turns,
  typesOf,
  userMessage,
} from '../support/events.js'

const replace = (start, end, sourceEventSeqs) => ({ surfaceOp: { op: 'replace', start, end }, sourceEventSeqs })
const withPrompts = (...prompts) => {
  const session = Session.create('s')
  for (const prompt of prompts) session.append('user/message', userMessage(prompt), APPEND)
  return session
}

describe('append', () => {
  test('numbers, copies and freezes', () => {
    const session = Session.create('s')
    const message = userMessage('hi')
    const event = session.append('user/message', message, APPEND)
    message.content[0].text = 'changed'
    expect(event).toEqual({
      type: 'user/message',
      seq: 0,
      time: expect.any(Number),
      data: userMessage('hi'),
      ...APPEND,
    })
    expect([event, event.data.content[0], session.events, session.header].every(Object.isFrozen)).toBe(true)
    expect(session.events).toBe(session.events)
    expect(session.events[0]).toBe(event)
  })

  test('an earlier view of the events stays as it was', () => {
    const session = addTurn(Session.create('s'))
    const before = session.events
    addTurn(session)
    expect([before.length, session.events.length]).toEqual([9, 18])
    expect(session.readEvents(4, 13)).toEqual(session.events.slice(4, 13))
  })

  const at = { turn: 1, step: 1 }
  test.each([
    ['turn/start', { turn: 2 }, undefined, 'turn 1 is still open'],
    ['turn/end', { turn: 1, reason: { kind: 'completed' } }, undefined, 'step 1 is still open'],
    ['turn/end', { turn: 1, reason: { kind: 'completed' }, more: 1 }, undefined, 'exactly { turn, reason }'],
    ['step/start', { turn: 1, step: 2 }, undefined, 'step 1 is still open'],
    ['step/end', { turn: 1, step: 2 }, undefined, 'it names step 2, but step 1 is open'],
    [
      'assistant/chunk',
      { turn: 2, step: 1, chunk: { type: 'text-delta', index: 0, text: '' } },
      undefined,
      'it names turn 2',
    ],
    ['assistant/chunk', { ...at, chunk: { type: 'text-delta', index: 0, text: 1 } }, undefined, 'data.chunk.text'],
    ['tool/call', { ...at, callId: '', name: 'n', arguments: '' }, undefined, 'data.callId'],
    ['tool/result', { ...at, message: resultMessage('c') }, APPEND, 'no unanswered tool/call'],
    ['user/message', userMessage('x'), undefined, 'surfaceOp must be'],
    ['user/message', { ...userMessage('x'), content: [{ type: 'text' }] }, APPEND, 'data.content[0].text'],
    ['user/message', userMessage('x'), { ...APPEND, sourceEventSeqs: [] }, 'must not be empty'],
    ['user/message', userMessage('x'), { ...APPEND, sourceEventSeqs: [2] }, 'not an earlier seq'],
    ['user/message', userMessage('x'), { ...APPEND, sourceEventSeqs: [1, 0, 1] }, 'twice'],
    ['todo/write', { todos: [] }, APPEND, 'only messages and tool results'],
    ['plan/mode', [], undefined, 'must be an object'],
    [
      'request/header',
      { header: { config: CONFIG, adapterDefaults: { maxTokens: true } }, reason: 'initial' },
      undefined,
      'adapterDefaults',
    ],
    ['made/up', {}, undefined, 'registerEventType'],
    ['text-chunks', {}, { ignorable: true }, 'no event may have this type'],
    ['mode/set', {}, { ignorable: true }, 'no event may have this type'],
  ])('refuses %s %j', (type, data, options, reason) => {
    const session = Session.create('s')
    openStep(session)
    expect(() => session.append(type, data, options)).toThrow(reason)
    expect(() => session.append(type, data, options)).toThrow(SessionValidationError)
    expect(typesOf(session.events)).toEqual(['turn/start', 'step/start'])
  })

  test('a call gets one result, and a step may close without it', () => {
    const session = addUnfinishedTurn(Session.create('s'))
    const answer = () => session.append('tool/result', { ...at, message: resultMessage('c1') }, APPEND)
    answer()
    expect(answer).toThrow('no unanswered tool/call')
    closeStep(session, at)
    expect(() => session.append('turn/start', { turn: 1 })).toThrow('the next turn is 2')
  })

  test('keeps unknown keys, blocks and sources in their order', () => {
    const message = { source: { kind: 'goal', n: 1 }, z: 1, content: [{ type: 'audio', b: 1 }], role: 'user', id: 'm' }
    expect(JSON.stringify(Session.create('s').append('user/message', message, APPEND).data)).toBe(
      JSON.stringify(message),
    )
  })
})

describe('event types', () => {
  test('48 are known', () => expect(KNOWN_SESSION_EVENT_TYPES.size).toBe(48))

  test('a registered type is checked, and is ignorable unless it says otherwise', () => {
    onTestFinished(registerEventType('cart/add', { schema: z.object({ sku: z.string() }) }))
    const unregister = registerEventType('cart/pay', { ignorable: false })
    const session = Session.create('s')
    expect(session.append('cart/add', { sku: 'a' }).ignorable).toBe(true)
    expect(session.append('cart/pay', {}).ignorable).toBeUndefined()
    expect(session.append('made/up', 5, { ignorable: true }).data).toBe(5)
    expect(() => session.append('cart/add', { sku: 1 })).toThrow('registered schema')
    expect(Session.create('t', session.events).seq).toBe(4)
    unregister()
    expect(() => Session.create('t', session.events)).toThrow(SessionFormatUnsupportedError)
    expect(() => registerEventType('turn/start')).toThrow('built in')
  })
})

describe('the surface', () => {
  test('a replacement takes the place of a span, by position', () => {
    const session = withPrompts('a', 'b', 'c', 'd')
    session.append('user/message', userMessage('ab'), replace(0, 1, [0, 1]))
    session.append('user/message', userMessage('abc'), replace(4, 2, [2, 4]))
    expect(session.surface).toEqual({ nodes: [5, 3], replaceGeneration: 2 })
    expect(session.deriveMessages()).toEqual([userMessage('abc'), userMessage('d')])
    expect(foldSurface(session.events).replacements[1]).toEqual({ seq: 5, start: 4, end: 2, shadowedSeqs: [4, 2] })
  })

  test.each([
    [replace(0, 2, [0, 2]), 'lacks 1'],
    [replace(2, 0, [0, 1, 2]), 'stands after its end'],
    [replace(0, 9, [0]), 'not on the surface'],
  ])('refuses %j', (options, reason) => {
    const session = withPrompts('a', 'b', 'c')
    expect(() => session.append('user/message', userMessage('x'), options)).toThrow(reason)
    expect([session.seq, session.surface.nodes]).toEqual([3, [0, 1, 2]])
  })

  test('an empty assistant message is a node that derives to nothing', () => {
    const session = withPrompts('a')
    session.append('assistant/message', { turn: 1, step: 1, message: assistantMessage([]) }, replace(0, 0, [0]))
    expect([session.surface.nodes, session.deriveMessages()]).toEqual([[1], []])
  })

  test('a tool result may be rewritten in its content only', () => {
    const session = addUnfinishedTurn(Session.create('s'))
    const data = { turn: 1, step: 1, message: resultMessage('c1', 'long') }
    const { seq } = session.append('tool/result', data, APPEND)
    expect(() => session.append('tool/result', { ...data, meta: 1 }, replace(seq, seq, [seq]))).toThrow(
      'only the content',
    )
    expect(() => session.append('tool/result', data, replace(2, seq, [2, seq]))).toThrow('only one tool/result')
    session.append('tool/result', { ...data, message: resultMessage('c1', 'short') }, replace(seq, seq, [seq]))
    expect(session.deriveMessages().at(-1).content[0].content).toEqual([text('short')])
  })
})

describe('seeds', () => {
  test('end in one marker', () => {
    expect(Session.create('s').seq).toBe(0)
    expect(typesOf(Session.create('s', []).events)).toEqual(['session/end-seed'])
    const first = Session.create('s', turns(1)[0])
    const second = Session.create('s', first.events)
    expect([first.firstLiveSeq, first.seq, second.firstLiveSeq, second.seq]).toEqual([9, 10, 10, 10])
  })

  test('are checked as on loading, which lets odd payloads and any order through', () => {
    const odd = [
      { type: 'step/end', seq: 0, time: -5, data: 'odd' },
      { type: 'request/header', seq: 1, time: 0, data: { header: { config: CONFIG, tools: '{{tools}}' } } },
      { type: 'turn/start', seq: 2, time: 0, data: null },
    ]
    expect(Session.create('s', odd).requestHeader().tools).toBe('{{tools}}')
    expect(Session.create('s', [...odd, ...interruptedTurnClosers(odd)]).nextTurn).toBe(2)
    expect(() => Session.create('s', odd.slice(1))).toThrow('its seq is 1, but must be 0')
    expect(() => Session.create('s', [{ ...odd[0], extra: 1 }])).toThrow('an event has the keys')
  })

  test('create copies them, and fromRestore takes them over', () => {
    const seed = structuredClone(turns(1)[0])
    Session.create('s', seed)
    expect(Object.isFrozen(seed[2].data)).toBe(false)
    expect(Session.fromRestore('s', seed, { version: 0, id: 's', createdAt: 1 }).events[2]).toBe(seed[2])
    expect(Object.isFrozen(seed[2].data)).toBe(true)
  })

  test.each([[''], ['s', { cwd: 'relative' }], ['s', { createdAt: 1.5 }], ['s', { origin: 'x' }], ['s', { id: 't' }]])(
    'a bad header is refused: %j %j',
    (id, meta) => expect(() => Session.create(id, undefined, meta)).toThrow(SessionValidationError),
  )
})

describe('request headers', () => {
  test('the one in force is the canonical form of the last', () => {
    const session = Session.create('s')
    openStep(session)
    session.append('request/header', { header: { config: CONFIG, system: 'old' }, reason: 'initial' })
    session.append('request/header', {
      header: { config: CONFIG, system: '', tools: [], adapterDefaults: {} },
      reason: 'change',
    })
    expect(session.requestHeader()).toStrictEqual({ config: CONFIG })
    expect(foldRequestHeader(session.events)).toStrictEqual({ config: CONFIG })
    expect(foldRequestHeader([], 'earlier')).toBe('earlier')
  })

  test('key order counts in tools only', () => {
    const header = (config, parameters) =>
      canonicalHeader({ config, tools: [{ name: 'n', description: '', parameters }] })
    expect(headerEquals(header(CONFIG, { a: 1, b: 2 }), header({ model: 'm', provider: 'p' }, { a: 1, b: 2 }))).toBe(
      true,
    )
    expect(headerEquals(header(CONFIG, { a: 1, b: 2 }), header(CONFIG, { b: 2, a: 1 }))).toBe(false)
    expect(headerEquals(header({ ...CONFIG, stop: ['x'] }, {}), header(CONFIG, {}))).toBe(false)
  })
})

describe('crash closers', () => {
  test('answer each call by what is known of it, then close the step and the turn', () => {
    const { events } = addUnfinishedTurn(Session.create('s'))
    const { time } = events.at(-1)
    expect(interruptedTurnClosers(events)).toMatchObject([
      {
        seq: 4,
        time,
        sourceEventSeqs: [3],
        data: { error: { code: 'TOOL_OUTCOME_UNKNOWN' }, message: { id: 'interrupted-tool-result-c1-4' } },
      },
      { seq: 5, time, data: { error: { code: 'TOOL_NOT_STARTED' } } },
      { seq: 6, time, type: 'step/end' },
      { seq: 7, time, data: { turn: 1, reason: { kind: 'interrupted' } } },
    ])
    expect(interruptedTurnClosers(turns(1)[0])).toEqual([])
  })

  test('answer both of two calls that share an id', () => {
    const session = Session.create('s')
    const at = openStep(session)
    session.append('assistant/message', { ...at, message: assistantMessage([callBlock('c'), callBlock('c')]) }, APPEND)
    session.append('tool/call', { ...at, callId: 'c', name: 'tool', arguments: '{}' })
    const codes = interruptedTurnClosers(session.events).flatMap(({ data }) => data.error?.code ?? [])
    expect(codes).toEqual(['TOOL_OUTCOME_UNKNOWN', 'TOOL_NOT_STARTED'])
  })
})
