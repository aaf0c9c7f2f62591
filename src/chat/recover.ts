import { textOf } from '../events/content.ts'
import { fieldsOf } from '../events/json.ts'
import type { TurnEndReason } from '../events/shapes.ts'
import { UI_EVENT } from '../events/vocabulary.ts'
import type { RecoveryPlan } from '../recorder/recovery-plan.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import { messageIn } from '../session/surface.ts'
import { ChatRun } from './chat-run.ts'
import { type CallFailure, RecordedCall } from '../integrations/ai-sdk/recorded-call.ts'
import { generateIn, streamIn } from '../integrations/ai-sdk/sdk-calls.ts'
import type { ChatAddress } from './address.ts'
import { findExchange, liveTails } from '../integrations/ai-sdk/ui/conversation.ts'
import { routeOf } from '../conversation/page/events.ts'
import type { RespondSettings } from '../integrations/ai-sdk/respond-options.ts'
import { PageTurn } from './page-turn.ts'
import { StoredAnswer } from '../conversation/page/page-answer.ts'
import { BufferedWriter } from './writer.ts'

export interface RecoveredTurn {
  /** Of the turn's last answer. */
  readonly text: string
  /** It is `blocked` if a call now waits for approval, and `aborted` if the user stopped it. */
  readonly reason: TurnEndReason
}

/** Goes on in the way that the turn began: for a page, as a stream, or with whole answers. */
async function finishTurn(
  chat: ChatAddress,
  run: ChatRun,
  recovery: RecoveryPlan,
  settings: RespondSettings,
): Promise<CallFailure | undefined> {
  const { events } = recovery.interrupted
  const { exchange } = await findExchange(liveTails(run.session))
  const writer = new BufferedWriter()
  const { metadata } = fieldsOf(exchange?.prompt?.extras)
  const options = typeof settings === 'function' ? await settings({ writer, metadata }) : settings
  run.stopOn(options.abortSignal)
  const uiEvents = events.filter(({ type }) => type === UI_EVENT)
  if (exchange && uiEvents.some(({ data }) => fieldsOf(data).chunks)) {
    const plan = { answer: await StoredAnswer.of(chat, exchange), recovery }
    const { stream, ended } = await new PageTurn(
      { ...chat, route: routeOf(events) },
      run,
      plan,
      options,
      writer,
    ).start()
    await stream.cancel()
    return ended
  }
  const { onError: _forThePage, ...callOptions } = options
  const call = new RecordedCall(run, { recovery })
  if (uiEvents.length > 0) return (await streamIn(call, run.session, callOptions)).ended
  try {
    return void (await generateIn(call, callOptions))
  } catch (error) {
    if (!run.signal.aborted) throw error
    await call.close({ error })
    return { error }
  }
}

export async function recoverChat(chat: ChatAddress, settings: RespondSettings): Promise<RecoveredTurn | undefined> {
  const acquired = await ChatRun.acquireInterrupted(chat.log, chat.id, chat.runOptions)
  if (!acquired) return undefined
  const { run, plan } = acquired
  const failure = await finishTurn(chat, run, plan, settings).catch((error: unknown) => run.fail(error))
  const reason = await run.turn.end()
  if (failure && reason.kind !== 'aborted') throw reason.kind === 'interrupted' ? run.signal.reason : failure.error
  const nodes = run.session.surfaceNodes
  const answer = nodes[lastAnswerIn(nodes)]
  const isOwn = answer && Number(fieldsOf(answer.data).turn) >= plan.interrupted.firstTurn
  return { text: isOwn ? textOf(messageIn(answer)) : '', reason }
}
