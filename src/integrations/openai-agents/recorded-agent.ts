import { Agent, type Handoff } from '@openai/agents-core'
import { recordedModel, recordings } from './recorded-model.ts'

/** One view for each agent or handoff, because the SDK tells them apart by identity. A view is its own view. */
const views = new WeakMap<object, object>()

function viewOf<T extends object>(original: T, make: () => T): T {
  if (!views.has(original)) {
    const view = make()
    views.set(original, view).set(view, view)
  }
  return views.get(original) as T
}

const recordedHandoff = (handoff: Handoff): Handoff =>
  viewOf(handoff, () =>
    handoff.clone({
      agent: recordedAgent(handoff.agent),
      agentName: handoff.agentName,
      onInvokeHandoff: async (context, input) => recordedAgent(await handoff.onInvokeHandoff(context, input)),
    }),
  )

/** The agent, and each one that it hands off to, with its model recorded. The original is not changed. */
export const recordedAgent = (agent: Agent): Agent =>
  viewOf(
    agent,
    () =>
      new Proxy(agent, {
        get(target, key, view) {
          if (key === 'model' && typeof target.model === 'object') return recordedModel(target.model)
          if (key === 'inputGuardrails' && recordings.getStore()?.skipsInputGuardrails) return []
          if (key !== 'handoffs') return Reflect.get(target, key, view) as unknown
          return target.handoffs.map((each) =>
            each instanceof Agent ? recordedAgent(each as Agent) : recordedHandoff(each as Handoff),
          )
        },
      }),
  )
