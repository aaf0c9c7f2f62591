// A run that awaits approval is kept as the SDK's own saved state.
import { type Agent, RunContext, RunState, type RunToolApprovalItem } from '@openai/agents-core'
import type { ChatRun } from '../../chat/chat-run.ts'
import { appendApprovalRequests } from '../../chat/waiting.ts'
import { parseInput } from '../../conversation/blocks.ts'
import type { Entry } from '../../conversation/message.ts'
import { refuse } from '../../events/errors.ts'
import { type Fields, fieldsOf, type JsonValue } from '../../events/json.ts'
import { PAUSED_EVENT } from '../../events/vocabulary.ts'
import type { SessionFiles } from '../../recorder/model-call.ts'
import type { Timeline } from '../../session/timeline.ts'
import type { BlobRef } from '../../store/blobs.ts'
import { liveTails, readConversation } from '../../store/conversations.ts'
import { recordedAgent } from './recorded-agent.ts'
import type { AnyAgent } from './recorded-runner.ts'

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
  appendApprovalRequests(session, run.getInterruptions().flatMap(requestParts))
  session.append(PAUSED_EVENT, { state, itemCount: run.history.length, isWhole } satisfies Paused as JsonValue, {
    ignorable: true,
  })
}

/** The id by which a request for approval is answered. */
export const approvalIdOf = ({ rawItem }: Pick<RunToolApprovalItem, 'rawItem'>): string =>
  String(fieldsOf(rawItem).callId ?? rawItem.id)

/** A request for approval in the form in which a page is shown it. */
function requestParts(request: RunToolApprovalItem): Fields[] {
  const toolCallId = approvalIdOf(request)
  return [
    { type: 'tool-call', toolCallId, toolName: request.name, input: parseInput(request.arguments) },
    { type: 'tool-approval-request', approvalId: toolCallId, toolCallId },
  ]
}

/** Anything that is later said or taken out ends the pause, and so does erasing a message that the state held. */
export async function pausedIn(timeline: Timeline): Promise<Paused | undefined> {
  const { conversation } = await readConversation(liveTails({ timeline }), { until: ({ last }) => last !== undefined })
  const { last, isInTurn } = conversation
  const [paused, end] =
    last?.events.filter(({ event }) => event.type === PAUSED_EVENT || event.type === 'turn/end').slice(-2) ?? []
  if (!last || !end || paused?.event.type !== PAUSED_EVENT || isInTurn || !fieldsOf(paused.event.data).state)
    return undefined
  const isChanged = ({ event, replacements, calls }: Entry): boolean =>
    event.seq > end.event.seq ||
    replacements.some(({ seq, reason }) => seq > end.event.seq && reason !== 'summary') ||
    calls.some(({ result }) => result && result.event.seq > end.event.seq)
  return last.entries.some(isChanged) ? undefined : (paused.event.data as Paused)
}

/** With a `context`, the run goes on with that in the place of the saved copy of its own. */
export async function loadPaused<Context, A extends AnyAgent>(
  { state }: Paused,
  agent: A,
  blobs: Pick<SessionFiles, 'get'>,
  context?: Context | RunContext<Context>,
): Promise<RunState<Context, A>> {
  const saved = String((await blobs.get(state)) ?? refuse('the store no longer has the paused run'))
  const recorded = recordedAgent(agent) as A
  if (context === undefined) return RunState.fromString(recorded, saved)
  const runContext = context instanceof RunContext ? context : new RunContext(context)
  return RunState.fromStringWithContext(recorded, saved, runContext)
}
