import type { Call } from '../conversation/calls.ts'
import { asJson, type Fields, type JsonValue } from '../events/json.ts'
import { APPROVALS } from '../events/vocabulary.ts'
import { lastCallsOf, requestOf } from '../recorder/open-calls.ts'
import type { ToolRequest } from '../recorder/tool-call.ts'
import type { Session } from '../session/session.ts'

export interface Waiting {
  /** The last answer's calls that have neither been begun nor answered. */
  readonly calls: ToolRequest[]
  /** The requests for approval that are still open, each after its call. */
  readonly parts: Fields[]
}

/** The calls in `toRepeat` count as waiting although they have begun. */
export async function waitingIn(session: Session, toRepeat: readonly ToolRequest[] = []): Promise<Waiting> {
  const isWaiting = ({ id, result, hasStarted, isHosted, verdict }: Call): boolean =>
    !result && (toRepeat.some((call) => call.id === id) || !(isHosted ? verdict : hasStarted))
  const calls = (await lastCallsOf(session)).filter(isWaiting)
  return {
    calls: calls.filter(({ isHosted }) => !isHosted).map(requestOf),
    parts: calls.flatMap(({ request }) => request ?? []),
  }
}

/** Stores which of the open calls need approval. The others wait for the page, or for the application, to run them. */
export function appendApprovalRequests(session: Session, parts: readonly Fields[]): void {
  session.append(APPROVALS, asJson({ parts }) as JsonValue, { ignorable: true })
}
