// Appends that are mostly right for where the session stands, with odd text and now and then one part spoiled.
import fc from 'fast-check'
import { APPEND, assistantMessage, callBlock, CONFIG, resultMessage, text, userMessage } from './events.js'

const oddText = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('\0', '\ud83d', '\u2028\r\n', '__proto__', '\ufeff'),
)
const oddValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom(undefined, -0, Number.NaN, new Date(0), '', JSON.parse('{"__proto__":1}'), [[0, 0]], {
    kind: 'disposed',
  }),
)

function replacing(session, pick) {
  const nodes = session.surface.nodes.slice(pick % 3, (pick % 3) + 1 + (pick % 4))
  return { surfaceOp: { op: 'replace', start: nodes[0], end: nodes.at(-1) }, sourceEventSeqs: nodes }
}

const MOVES = {
  open: ({ now, at }) =>
    now.inTurn ? ['step/start', { ...at, step: at.step + 1 }] : ['turn/start', { turn: at.turn + 1 }],
  close: ({ now, at }) =>
    now.inStep ? ['step/end', at] : ['turn/end', { turn: at.turn, reason: { kind: 'completed' } }],
  prompt: ({ words }) => ['user/message', userMessage(words, 'u'), APPEND],
  delta: ({ at, words }) => ['assistant/chunk', { ...at, chunk: { type: 'text-delta', index: 0, text: words } }],
  answer: ({ at, words, pick }) => [
    'assistant/message',
    { ...at, message: assistantMessage([text(words), callBlock(`c${pick % 2}`)]) },
    { ...APPEND, sourceEventSeqs: [0] },
  ],
  call: ({ at, words, pick }) => ['tool/call', { ...at, callId: `c${pick % 2}`, name: 'tool', arguments: words }],
  result: ({ now, at, words }) => [
    'tool/result',
    { ...at, message: resultMessage(now.running[0] ?? 'c0', words) },
    APPEND,
  ],
  summary: ({ session, words, pick }) => ['user/message', userMessage(words, 's'), replacing(session, pick)],
  header: ({ words }) => ['request/header', { header: { config: CONFIG, system: words }, reason: 'change' }],
  plugin: ({ words }) => [words, { [words]: words }, { ignorable: true }],
}

const WEIGHTED = [...Object.keys(MOVES), 'open', 'open', 'open', 'delta', 'delta', 'delta', 'delta']
const spoiler = fc.record({
  key: fc.option(fc.constantFrom('trigger', 'provenance', 'extra', 'ignorable')),
  value: oddValue,
})

export const attempts = fc.array(
  fc.record({
    move: fc.constantFrom(...WEIGHTED),
    words: oddText,
    pick: fc.nat(1000),
    spoil: fc.oneof({ weight: 4, arbitrary: fc.constant(null) }, { weight: 1, arbitrary: spoiler }),
    flush: fc.nat(9).map((tenth) => tenth === 5),
  }),
  { minLength: 20, maxLength: 80, size: 'max' },
)

export function* places(holder) {
  for (const [key, value] of Object.entries(holder)) {
    yield [holder, key]
    if (value && typeof value === 'object') yield* places(value)
  }
}

/** Tries one of `attempts` on a session. */
export function attempt(session, { move, words, pick, spoil }) {
  const now = session.timeline.state.lifecycle
  const [type, ...parts] = structuredClone(
    MOVES[move]({ session, now, at: { turn: now.turn, step: now.step }, words, pick }),
  )
  if (spoil) {
    const all = parts.flatMap((part) => [...places(part)])
    const [holder, key] = all[pick % all.length]
    holder[spoil.key ?? key] = spoil.value
  }
  return session.append(type, ...parts)
}
