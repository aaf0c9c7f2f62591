import type { ChatAddress } from '../../chat/address.ts'
import type { ChatRun } from '../../chat/chat-run.ts'
import type { TurnFailure } from '../../chat/driver.ts'
import { finishPageTurn, isPageTurn } from '../../chat/recover.ts'
import { metadataFor } from '../../chat/respond.ts'
import { BufferedWriter } from '../../chat/writer.ts'
import { uiEventsIn } from '../../conversation/page/events.ts'
import type { RecoveryPlan } from '../../recorder/recovery-plan.ts'
import { driverFor } from './driver.ts'
import { RecordedCall } from './recorded-call.ts'
import type { RespondSettings } from './respond-options.ts'
import { generateIn, streamIn } from './sdk-calls.ts'

/** Goes on in the way that the turn began: for a page, as a stream, or with whole answers. */
export async function finishTurn(
  chat: ChatAddress,
  run: ChatRun,
  recovery: RecoveryPlan,
  settings: RespondSettings,
): Promise<TurnFailure | undefined> {
  if (isPageTurn(recovery)) return finishPageTurn(chat, run, recovery, driverFor(settings))
  const context = { writer: new BufferedWriter(), metadata: await metadataFor(run, {}) }
  const { onError: _forThePage, ...options } = typeof settings === 'function' ? await settings(context) : settings
  run.stopOn(options.abortSignal)
  const call = new RecordedCall(run, recovery)
  if (uiEventsIn(recovery.interrupted.events).length > 0) return (await streamIn(call, run.session, options)).ended
  try {
    return void (await generateIn(call, options))
  } catch (error) {
    if (!run.signal.aborted) throw error
    await call.close({ error })
    return { error }
  }
}
