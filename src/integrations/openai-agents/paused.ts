// A run that awaits approval is kept as the SDK's own saved state.
import type { Agent, RunState } from '@openai/agents-core'
import { fieldsOf, type JsonValue } from '../../events/json.ts'
import { PAUSED_EVENT } from '../../events/vocabulary.ts'
import { readEvents } from '../../session/event-log.ts'
import type { Timeline } from '../../session/timeline.ts'
import type { BlobRef } from '../../store/blobs.ts'
import type { ChatRun } from '../../chat/chat-run.ts'

export interface Paused {
  readonly state: BlobRef
  /** Grows with each tool that runs, so it tells this state from an older one. */
  readonly itemCount: number
  /** No handoff's filter has changed the run's list, so the log can stand for it. */
  readonly isWhole?: boolean
}

export async function pause(
  { session, files }: ChatRun,
  run: RunState<unknown, Agent>,
  isWhole: boolean,
): Promise<void> {
  const state = await files.put(Buffer.from(run.toString()))
  session.append(PAUSED_EVENT, { state, itemCount: run.history.length, isWhole } satisfies Paused as JsonValue, {
    ignorable: true,
  })
}

/** Any later turn or retraction ends the pause, and so does erasing a message that the state held. */
export async function pausedIn({ log, state }: Timeline): Promise<Paused | undefined> {
  const [from, to] = [Math.max(state.lifecycle.stepSeq, 0), state.seq]
  await log.fetch(from, to)
  const last = readEvents(log, from, to).findLast(({ type }) =>
    [PAUSED_EVENT, 'turn/start', 'assistant/message'].includes(type),
  )
  return last?.type === PAUSED_EVENT && fieldsOf(last.data).state ? (last.data as unknown as Paused) : undefined
}
