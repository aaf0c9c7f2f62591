import { messageOf } from '../events/errors.ts'
import type { SessionEvent } from '../events/event.ts'
import type { SessionHeader } from '../events/header.ts'
import { fieldsOf } from '../events/json.ts'
import { isToolError } from '../projections/wording.ts'

export interface TelemetryRecord {
  /** `ledger` records are events; `ops` records are about the process. */
  readonly channel: 'ledger' | 'ops'
  readonly time: number
  readonly severity: 'info' | 'warn' | 'error'
  readonly attributes: Record<string, string | number>
  readonly body: unknown
}

export interface AgentFailure {
  readonly sessionId: string
  readonly agentId: string
  readonly turn: number
  readonly step: number
  readonly error: unknown
}

function isFailure({ type, data }: SessionEvent): boolean {
  if (type === 'tool/result') return isToolError(data.message)
  return type === 'turn/end' && fieldsOf(fieldsOf(data).reason).kind === 'error'
}

export function ledgerRecord(
  { id, cwd, parentSession, seedLength }: SessionHeader,
  event: SessionEvent,
): TelemetryRecord {
  const attributes = {
    'session.id': id,
    'event.type': event.type,
    'event.seq': event.seq,
    ...(cwd !== undefined && { 'session.cwd': cwd }),
    ...(parentSession !== undefined && { 'session.parent_id': parentSession }),
    ...(seedLength !== undefined && { 'session.seed_length': seedLength }),
  }
  return {
    channel: 'ledger',
    time: event.time,
    severity: isFailure(event) ? 'error' : 'info',
    attributes,
    body: event.data,
  }
}

export const shutdownRecord = (sessionId: string): TelemetryRecord => ({
  channel: 'ops',
  time: Date.now(),
  severity: 'info',
  attributes: { 'telemetry.op': 'shutdown', 'session.id': sessionId },
  body: { op: 'shutdown' },
})

export function agentErrorRecord({ sessionId, agentId, turn, step, error }: AgentFailure): TelemetryRecord {
  const name = error instanceof Error ? error.name : 'Error'
  const attributes = {
    'telemetry.op': 'agent-error',
    'session.id': sessionId,
    'agent.id': agentId,
    'error.name': name,
    turn,
    step,
  }
  return { channel: 'ops', time: Date.now(), severity: 'error', attributes, body: { name, message: messageOf(error) } }
}
