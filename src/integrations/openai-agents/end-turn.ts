import {
  type Agent,
  InputGuardrailTripwireTriggered,
  OutputGuardrailTripwireTriggered,
  type RunState,
} from '@openai/agents-core'
import { textOf } from '../../events/content.ts'
import { retract } from '../../recorder/replacements.ts'
import { messageIn } from '../../session/surface.ts'
import { pause } from './paused.ts'
import type { Recording } from './recorded-model.ts'
import { spokenNodes } from './retract.ts'
import { toBlocks } from './to-blocks.ts'

export type State = RunState<unknown, Agent>

export interface Outcome {
  readonly state?: State
  readonly error?: unknown
}

/** An `errorHandlers` function may end a run with an answer that no model gave. */
async function adoptHandlersAnswer({ items }: Recording, { history }: State): Promise<void> {
  const { session } = items.run
  const [item, node] = [history.at(-1), spokenNodes(session).at(-1)]
  if (!item || !('role' in item) || item.role !== 'assistant') return
  if (node?.type === 'assistant/message' && textOf(messageIn(node)).endsWith(textOf({ content: toBlocks([item]) })))
    return
  await items.add([item], session.requestHeader()?.config ?? { provider: 'unknown', model: 'unknown' })
}

/** `earlierIds` are those of the messages from before the run, which keep them even if they are replaced during it. */
export async function endTurn(recording: Recording, earlierIds: ReadonlySet<string>, outcome: Outcome): Promise<void> {
  const { items, input } = recording
  const { session, turn } = items.run
  const { state, error } = outcome
  // What a guardrail blocked must not reach the model with the next prompt.
  const isBlocked = error instanceof OutputGuardrailTripwireTriggered
  if (state && !isBlocked) await items.adopt(state.history)
  // It is stored with the turn's end, so that no crash can leave the one without the other.
  if (isBlocked || error instanceof InputGuardrailTripwireTriggered)
    turn.beforeEnd = () => {
      const own = spokenNodes(session).filter(
        (node) => !earlierIds.has(messageIn(node).id) && !('compactionId' in messageIn(node).source),
      )
      retract(session, isBlocked ? own.at(-1) : own[0], [], isBlocked ? 'guardrail' : 'input-guardrail')
    }
  if (!state || 'error' in outcome || turn.signal.aborted) await turn.fail(error)
  else if (state.getInterruptions().length === 0) await adoptHandlersAnswer(recording, state).then(() => turn.end())
  else await pause(items.run, state, !input.wasFilteredByHandoff).then(() => turn.end({ kind: 'blocked' }))
}
