// Keeps an answer from the user and from the model until its output guardrails have passed it.
import type { Agent, RunConfig } from '@openai/agents-core'
import { GUARDED_EVENT } from '../../events/vocabulary.ts'
import type { Session } from '../../session/session.ts'

export const isGuarded = (
  agent: { readonly outputGuardrails: readonly unknown[] },
  config: Partial<RunConfig>,
): boolean => agent.outputGuardrails.length > 0 || (config.outputGuardrails ?? []).length > 0

/** Call it before the agent's request. Some agents end a run with a tool's output, and guardrails then judge that. */
export function announceGuardrails(session: Session, { toolUseBehavior }: Pick<Agent, 'toolUseBehavior'>): void {
  session.append(GUARDED_EVENT, toolUseBehavior === 'run_llm_again' ? {} : { results: true }, { ignorable: true })
}
