// Format 0 drifted without a new version number. These records are read in today's shape; the file is left alone.
import { refuse } from './errors.ts'
import type { Envelope } from './event.ts'
import { type Fields, fieldsOf, hasExactly, isInt, isName, isObject, isUint } from './json.ts'

export interface UpgradeContext {
  readonly sessionId: string
  /** The id of the message that an earlier event holds. */
  messageIdAt(seq: number): unknown
}

const generatedId = (event: Envelope, { sessionId }: UpgradeContext): string =>
  `legacy-message:${sessionId}:${event.seq}`

function upgradeTurnStart(data: Fields): Fields {
  if (data.trigger === undefined) return data
  const fits = hasExactly(data, ['turn', 'trigger']) && isInt(data.turn) && data.turn >= 1
  // What fits no older shape is left for the load checks to refuse.
  return fits && isName(fieldsOf(data.trigger).kind) ? { turn: data.turn } : data
}

function isFailure(value: unknown): boolean {
  if (!hasExactly(value, ['message', 'code'], ['status', 'providerRetryAfterMs', 'requestId'])) return false
  const { message, code, status = 0, providerRetryAfterMs = 0, requestId = '' } = value
  return (
    [message, code, requestId].every((text) => typeof text === 'string') &&
    [status, providerRetryAfterMs].every((number) => typeof number === 'number')
  )
}

function upgradeEndReason(reason: Fields): Fields {
  const { kind, step, message, code = 'UNKNOWN' } = reason
  if ((kind === 'aborted' || kind === 'disposed') && hasExactly(reason, ['kind'])) {
    return { kind: 'aborted', reason: { kind: kind === 'aborted' ? 'legacy' : 'disposed' } }
  }
  if (kind !== 'error' || !isUint(step)) return reason
  if (hasExactly(reason, ['kind', 'step', 'failure']) && isFailure(reason.failure)) {
    return { kind, error: reason.failure }
  }
  const fits = hasExactly(reason, ['kind', 'step', 'message'], ['code']) && isFailure({ message, code })
  return fits ? { kind, error: { message, code } } : reason
}

function upgradeSteering(event: Envelope, context: UpgradeContext): unknown {
  const data = fieldsOf(event.data)
  if (isInt(data.turn) && hasExactly(data, ['turn', 'message'])) return data.message
  if (!isInt(data.turn) || !hasExactly(data, ['turn', 'content', 'source'])) refuse('this older record is malformed')
  return { content: data.content, source: data.source, id: generatedId(event, context), role: 'user' }
}

function upgradeToolResult(event: Envelope, data: Fields, context: UpgradeContext): Fields {
  const { callId, content, isError, ...rest } = data
  if (callId === undefined || content === undefined || isError === undefined) return data
  const { start } = fieldsOf(event.surfaceOp)
  const id = isUint(start) && start < event.seq ? context.messageIdAt(start) : generatedId(event, context)
  const block = { type: 'tool-result', toolCallId: callId, content, isError }
  return { ...rest, message: { id, role: 'user', content: [block], source: { kind: 'tool', callId } } }
}

function upgradeData(event: Envelope, data: Fields, context: UpgradeContext): Fields {
  switch (event.type) {
    case 'turn/start':
      return upgradeTurnStart(data)
    case 'turn/end': {
      const reason = isObject(data.reason) ? upgradeEndReason(data.reason) : data.reason
      return reason === data.reason ? data : { ...data, reason }
    }
    case 'user/message':
      if ('id' in data || 'role' in data || 'message' in data || !('content' in data && 'source' in data)) return data
      return { ...data, id: generatedId(event, context), role: 'user' }
    case 'assistant/message': {
      if ('message' in data || !('content' in data && 'provenance' in data)) return data
      const { content, provenance, ...rest } = data
      const source = { ...fieldsOf(provenance), kind: 'model' }
      return { ...rest, message: { id: generatedId(event, context), role: 'assistant', content, source } }
    }
    case 'tool/result':
      return 'message' in data ? data : upgradeToolResult(event, data, context)
    default:
      return data
  }
}

/** dsh 0.1.2 writes `[2, [5, 8]]` for 2, 5, 6, 7, 8. The bounds are checked first, so a range cannot be huge. */
function expandRanges(cited: readonly unknown[], ownSeq: number): number[] {
  const seqs: number[] = []
  for (const item of cited) {
    const [first, last, ...extra]: unknown[] = Array.isArray(item) ? item : [item, item]
    if (!isUint(first) || !isUint(last) || extra.length > 0 || first > last || last >= ownSeq) {
      refuse('sourceEventSeqs holds a malformed range')
    }
    if (first <= (seqs.at(-1) ?? -1)) refuse('sourceEventSeqs must ascend when it holds a range')
    for (let seq = first; seq <= last; seq++) seqs.push(seq)
  }
  return seqs
}

/** The event in today's shape: the same object, unless it had an older one. */
export function upgradeEvent(stored: Envelope, context: UpgradeContext): Envelope {
  let event = stored
  if (event.type === 'steering/message') {
    event = { ...event, type: 'user/message', data: upgradeSteering(event, context) }
  } else if (isObject(event.data)) {
    const data = upgradeData(event, event.data, context)
    if (data !== event.data) event = { ...event, data }
  }
  const cited = event.sourceEventSeqs
  if (Array.isArray(cited) && cited.some(Array.isArray)) {
    event = { ...event, sourceEventSeqs: expandRanges(cited, event.seq) }
  }
  return event
}
