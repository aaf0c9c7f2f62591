// A run that awaits approval is kept as the SDK's own saved state.
import type { Agent, RunState } from '@openai/agents-core'
import type { JsonValue } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import { coreOf, type Session } from '../../session/session.ts'
import type { BlobRef } from '../../store/blobs.ts'

const PAUSED: string = 'turnlog/paused-run'

export interface Paused {
  readonly state: BlobRef
  /** Grows with each tool that runs, so it tells this state from an older one. */
  readonly itemCount: number
}

export async function pause(log: Turnlog, session: Session, run: RunState<unknown, Agent>): Promise<void> {
  const state = await log.blobs.put(session.id, Buffer.from(run.toString()))
  session.append(PAUSED, { state, itemCount: run.history.length } satisfies Paused as JsonValue, { ignorable: true })
}

/** Any later turn, or any retraction, ends the pause. */
export async function pausedIn(session: Session): Promise<Paused | undefined> {
  const from = Math.max(coreOf(session).timeline.state.lifecycle.stepSeq, 0)
  await session.loadHistory(from)
  const last = session
    .readEvents(from)
    .findLast(({ type }) => [PAUSED, 'turn/start', 'assistant/message'].includes(type))
  return last?.type === PAUSED ? (last.data as unknown as Paused) : undefined
}
