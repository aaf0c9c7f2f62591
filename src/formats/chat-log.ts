// Lays imported messages out as turns and steps, with every check that `append` makes.
import { IMPORTED_MODEL } from '../conversation/blocks.ts'
import type { Envelope, SessionEvent } from '../events/event.ts'
import type { Fields } from '../events/json.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { LogState } from '../session/log-state.ts'
import { type AppendOptions, newEvent } from '../session/new-event.ts'
import { hashOf } from '../store/hash.ts'

const APPEND = { surfaceOp: 'append' } as const

export class ChatLog {
  readonly events: SessionEvent[] = []
  /** By hash. They are stored only once the chat is known to be sound and new. */
  readonly blobs = new Map<string, Buffer>()
  readonly files: SessionFiles = {
    get: async ({ $blob: hash }) => this.blobs.get(hash),
    put: async (given) => {
      const bytes = Buffer.from(given)
      const hash = hashOf(bytes)
      this.blobs.set(hash, bytes)
      return { $blob: hash }
    },
  }
  readonly #state = new LogState()
  #time: number
  /** The calls of the open step that have no result yet. */
  #calls: Fields[] = []

  constructor(time: number) {
    this.#time = time
  }

  /** Later events get this time, unless that would put them before the earlier ones. */
  advanceTo(time: number | undefined): void {
    this.#time = Math.max(this.#time, time ?? 0)
  }

  add(type: string, data: unknown, options?: AppendOptions): Envelope {
    const event = Object.freeze({ ...newEvent(this.#state, type, data, options), time: this.#time })
    this.#state.apply(event)
    this.events.push(event as SessionEvent)
    return event
  }

  /** An id that is the same each time the chat is imported. */
  nextId(): string {
    return `imported-${this.events.length}`
  }

  beginTurn(time?: number): void {
    this.endTurn()
    this.advanceTo(time)
    this.add('turn/start', { turn: this.#state.lifecycle.turn + 1 })
  }

  /** `mayWait` makes a turn whose calls lack results end as one that waits for them. */
  endTurn({ mayWait = false } = {}): void {
    const { inTurn, turn } = this.#state.lifecycle
    const kind = mayWait && this.#calls.length > 0 ? 'blocked' : 'completed'
    this.#endStep()
    if (inTurn) this.add('turn/end', { turn, reason: { kind } })
  }

  user(id: string, content: readonly unknown[], source: Fields = { kind: 'user' }): void {
    this.add('user/message', { id, role: 'user', content, source }, APPEND)
  }

  answer(id: string, content: readonly Fields[], provider: string): void {
    if (!this.#state.lifecycle.inTurn) this.beginTurn()
    this.#endStep()
    const { turn, step: last } = this.#state.lifecycle
    const [step, source] = [last + 1, { kind: 'model', provider, model: IMPORTED_MODEL }]
    this.add('step/start', { turn, step })
    this.add('assistant/message', { turn, step, message: { id, role: 'assistant', content, source } }, APPEND)
    this.#calls = content.filter(({ type }) => type === 'tool-call')
  }

  /** Returns false, and adds nothing, if the last answer has no such call waiting. */
  result(id: string, callId: string, content: readonly unknown[], isError: boolean | undefined): boolean {
    const call = this.#calls.find((each) => each.id === callId)
    if (!call) return false
    this.#calls = this.#calls.filter((each) => each !== call)
    const { turn, step } = this.#state.lifecycle
    const { seq } = this.add('tool/call', { turn, step, callId, name: call.name, arguments: call.arguments })
    const block = { type: 'tool-result', toolCallId: callId, content, isError: isError || undefined }
    const message = { id, role: 'user', content: [block], source: { kind: 'tool', callId } }
    this.add('tool/result', { turn, step, message }, { ...APPEND, sourceEventSeqs: [seq] })
    return true
  }

  #endStep(): void {
    const { inStep, turn, step } = this.#state.lifecycle
    if (inStep) this.add('step/end', { turn, step })
    this.#calls = []
  }
}
