import { asJson, type JsonValue } from '../events/json.ts'
import type { Usage } from '../events/shapes.ts'
import { USAGE_EVENT } from '../events/vocabulary.ts'
import type { Session } from '../session/session.ts'

/** Records what a request cost, where there is no message to hold that. */
export function appendUsage(
  session: Session,
  { provider, model }: { provider: string; model: string },
  usage: Usage | undefined,
): void {
  if (usage) session.append(USAGE_EVENT, asJson({ provider, model, usage }) as JsonValue, { ignorable: true })
}
