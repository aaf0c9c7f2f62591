import { randomBytes } from 'node:crypto'
import type { SessionEvent } from '../events/event.ts'
import type { Session } from '../session/session.ts'

const APPEND = { surfaceOp: 'append' } as const

/** Text that does not compress, so that a few events make a log long enough for a snapshot. */
export const noise = (length: number): string => randomBytes(length / 2).toString('hex')

export const say = (session: Session, text: string): SessionEvent =>
  session.append(
    'user/message',
    { id: `m${session.seq}`, role: 'user', content: [{ type: 'text', text }], source: { kind: 'user' } },
    APPEND,
  )

export function summarise(session: Session): void {
  const { nodes } = session.surface
  const marks = { surfaceOp: { op: 'replace', start: nodes[0]!, end: nodes.at(-1)! }, sourceEventSeqs: nodes } as const
  session.append(
    'user/message',
    {
      id: 'summary',
      role: 'user',
      content: [{ type: 'text', text: 'summary' }],
      source: { kind: 'plugin', plugin: 'test' },
    },
    marks,
  )
}

/** A prompt, a stream and an answer. With `crash`, the turn stays open inside a tool call. */
export function addTurn(session: Session, prompt = 'hello', { crash = false } = {}): Session {
  const at = { turn: session.nextTurn, step: 1 }
  session.append('turn/start', { turn: at.turn })
  session.append('step/start', at)
  say(session, prompt)
  for (const text of ['a', '\0', '\ud83d', 'é'])
    session.append('assistant/chunk', { ...at, chunk: { type: 'text-delta', index: 0, text } })
  const call = { type: 'tool-call', id: 'c', name: 'tool', arguments: '{}' } as const
  const source = { kind: 'model', provider: 'p', model: 'm' } as const
  session.append(
    'assistant/message',
    { ...at, message: { id: 'a', role: 'assistant', content: [crash ? call : { type: 'text', text: 'ok' }], source } },
    APPEND,
  )
  if (crash) session.append('tool/call', { ...at, callId: call.id, name: call.name, arguments: call.arguments })
  else {
    session.append('step/end', at)
    session.append('turn/end', { turn: at.turn, reason: { kind: 'completed' } })
  }
  return session
}
