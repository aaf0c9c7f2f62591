import { blocksOf } from '../events/content.ts'
import type { Envelope } from '../events/event.ts'
import { type Fields, fieldsOf, isName, isObject } from '../events/json.ts'

/** Gives messages and calls the ids that they lack. The ids follow from the seqs, so a second run gives the same. */
export class IdMender {
  readonly #sessionId: string
  readonly #note: (text: string) => void
  /** Ids that were given in this step: to calls that have not started, and by the seq of those that have. */
  #asked: string[] = []
  readonly #started = new Map<unknown, string>()

  constructor(sessionId: string, note: (text: string) => void) {
    this.#sessionId = sessionId
    this.#note = note
  }

  mend(event: Envelope): Envelope {
    const { type, seq } = event
    const data = fieldsOf(event.data)
    if (type === 'step/end' || type === 'turn/start') {
      this.#asked = []
      this.#started.clear()
    }
    if (type === 'tool/call' && !isName(data.callId)) {
      const callId = this.#asked.shift() ?? this.#newCallId(seq, 0)
      this.#started.set(seq, callId)
      return { ...event, data: { ...data, callId } }
    }
    if (type === 'user/message') return { ...event, data: this.#withId(data, seq) }
    if (!isObject(data.message) || (type !== 'assistant/message' && type !== 'tool/result')) return event
    const message =
      type === 'tool/result' ? this.#withCallOfResult(data.message, event) : this.#withCallIds(data.message, seq)
    return { ...event, data: { ...data, message: this.#withId(message, seq) } }
  }

  #withId(message: Fields, seq: number): Fields {
    if (isName(message.id)) return message
    this.#note(`gave an id to the message at seq ${seq}`)
    return { ...message, id: `repaired-message:${this.#sessionId}:${seq}` }
  }

  #newCallId(seq: number, index: number): string {
    this.#note(`gave an id to the call at seq ${seq}`)
    return `repaired-call-${seq}-${index}`
  }

  #withCallIds(message: Fields, seq: number): Fields {
    const lacksId = (block: Fields): boolean => block.type === 'tool-call' && !isName(block.id)
    if (!blocksOf(message).some(lacksId)) return message
    const content = blocksOf(message).map((block, index) => {
      if (!lacksId(block)) return block
      this.#asked.push(this.#newCallId(seq, index))
      return { ...block, id: this.#asked.at(-1) }
    })
    return { ...message, content }
  }

  #withCallOfResult(message: Fields, { seq, sourceEventSeqs }: Envelope): Fields {
    const source = fieldsOf(message.source)
    if (isName(source.callId)) return message
    const callSeq = this.#started.has(sourceEventSeqs?.[0]) ? sourceEventSeqs?.[0] : [...this.#started.keys()][0]
    const callId = this.#started.get(callSeq) ?? this.#asked.shift() ?? this.#newCallId(seq, 0)
    this.#started.delete(callSeq)
    return {
      ...message,
      source: { ...source, callId },
      content: blocksOf(message).map((block) => ({ ...block, toolCallId: callId })),
    }
  }
}
