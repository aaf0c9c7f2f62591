import { conversation } from '../../peers/bench/workload.mjs'
import { Session } from '../../src/index.ts'

export const APPEND = { surfaceOp: 'append' }
export const CONFIG = { provider: 'p', model: 'm' }

export const text = (value) => ({ type: 'text', text: value })
export const callBlock = (id, name = 'tool') => ({ type: 'tool-call', id, name, arguments: '{}' })
export const userMessage = (value, id = `u-${value}`) => ({
  id,
  role: 'user',
  content: [text(value)],
  source: { kind: 'user' },
})
export const assistantMessage = (content, id = 'a') => ({
  id,
  role: 'assistant',
  content,
  source: { kind: 'model', ...CONFIG },
})
export const resultMessage = (callId, value = 'done') => ({
  id: `r-${callId}`,
  role: 'user',
  content: [{ type: 'tool-result', toolCallId: callId, content: [text(value)], isError: false }],
  source: { kind: 'tool', callId },
})

export function openStep(session) {
  const at = { turn: session.nextTurn, step: 1 }
  session.append('turn/start', { turn: at.turn })
  session.append('step/start', at)
  return at
}

export function closeStep(session, at) {
  session.append('step/end', at)
  session.append('turn/end', { turn: at.turn, reason: { kind: 'completed' } })
}

export const stream = (session, at, pieces) =>
  pieces.map(
    (piece) => session.append('assistant/chunk', { ...at, chunk: { type: 'text-delta', index: 0, text: piece } }).seq,
  )

/** Nine events: a prompt, three deltas and the answer. */
export function addTurn(session, prompt = 'hello') {
  const at = openStep(session)
  session.append('user/message', userMessage(prompt, `u${at.turn}`), APPEND)
  const sourceEventSeqs = stream(session, at, ['Hi', ' there', '!'])
  const message = assistantMessage([text('Hi there!')], `a${at.turn}`)
  session.append('assistant/message', { ...at, message }, { ...APPEND, sourceEventSeqs })
  closeStep(session, at)
  return session
}

/** Leaves a turn open with two calls, of which `c1` has started and `c2` has not. */
export function addUnfinishedTurn(session) {
  const at = openStep(session)
  session.append('assistant/message', { ...at, message: assistantMessage([callBlock('c1'), callBlock('c2')]) }, APPEND)
  session.append('tool/call', { ...at, callId: 'c1', name: 'tool', arguments: '{}' })
  return session
}

/** The events of each of `count` turns. */
export function turns(count) {
  const session = Session.create('sample')
  return Array.from({ length: count }, (_, turn) => addTurn(session, `prompt ${turn + 1}`).readEvents(turn * 9))
}

/** Appends a generated conversation, flushing after each turn. Returns the events. */
export async function addConversation(log, session, options) {
  const events = []
  for (const { type, data, opts } of conversation(options)) {
    events.push(session.append(type, data, opts))
    if (type === 'turn/end') await log.sessions.flush(session)
  }
  return events
}

export const typesOf = (events) => events.map(({ type }) => type)
