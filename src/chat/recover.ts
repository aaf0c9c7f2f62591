// Finishes an interrupted turn that a page asked for.
import { routeOf, uiEventsIn } from '../conversation/page/events.ts'
import { textOf } from '../events/content.ts'
import { fieldsOf } from '../events/json.ts'
import type { TurnEndReason } from '../events/shapes.ts'
import type { RecoveryPlan } from '../recorder/recovery-plan.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import { messageIn } from '../session/surface.ts'
import { readLastAnswer } from '../store/page-answers.ts'
import type { ChatAddress } from './address.ts'
import { ChatRun } from './chat-run.ts'
import type { DriverSource, TurnFailure } from './driver.ts'
import { startTurn } from './respond.ts'

/** Any other turn was begun by a direct call, and is continued by the same kind of call. */
export const isPageTurn = ({ interrupted }: RecoveryPlan): boolean =>
  uiEventsIn(interrupted.events).some(({ messageId, chunks }) => messageId !== undefined || chunks !== undefined)

/** Resolves once the turn is stored. Pages read the answer from the log. */
export async function finishPageTurn(
  chat: ChatAddress,
  run: ChatRun,
  recovery: RecoveryPlan,
  source: DriverSource,
): Promise<TurnFailure | undefined> {
  const plan = { answer: await readLastAnswer(run.session, chat), recovery }
  const { stream, ended } = await startTurn({ ...chat, route: routeOf(recovery.interrupted.events) }, run, plan, source)
  await stream.cancel()
  return ended
}

export interface RecoveredTurn {
  /** Of the turn's last answer. */
  readonly text: string
  /** It is `blocked` if a call now waits for approval, and `aborted` if the user stopped it. */
  readonly reason: TurnEndReason
}

/** Resolves to `undefined` if the chat has no interrupted turn, or if another caller is at it. */
export async function recoverChat(
  chat: ChatAddress,
  finish: (run: ChatRun, plan: RecoveryPlan) => Promise<TurnFailure | undefined>,
): Promise<RecoveredTurn | undefined> {
  const acquired = await ChatRun.acquireInterrupted(chat.log, chat.id, chat.runOptions)
  if (!acquired) return undefined
  const { run, plan } = acquired
  const failure = await finish(run, plan).catch((error: unknown) => run.fail(error))
  const reason = await run.turn.end()
  if (failure && reason.kind !== 'aborted') throw reason.kind === 'interrupted' ? run.signal.reason : failure.error
  const nodes = run.session.surfaceNodes
  const answer = nodes[lastAnswerIn(nodes)]
  const isOwn = answer && Number(fieldsOf(answer.data).turn) >= plan.interrupted.firstTurn
  return { text: isOwn ? textOf(messageIn(answer)) : '', reason }
}
