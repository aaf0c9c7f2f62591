import type { AgentInputItem, Session as AgentsSession } from '@openai/agents-core'
import type { Fields } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import { messagesToSend } from '../../recorder/provider-messages.ts'
import { callsOfLastAnswer } from '../../session/call-pairs.ts'
import type { Session } from '../../session/session.ts'
import type { SurfaceNode } from '../../session/surface.ts'
import { toItems } from './from-blocks.ts'
import { ItemTurn } from './item-turn.ts'
import { retract } from '../../recorder/replacements.ts'
import { retractLastItem, spokenNodes } from './retract.ts'
import { isResult } from './to-blocks.ts'

export type WithSession = <T>(work: (session: Session) => Promise<T>) => Promise<T>

export const itemsIn = (log: Turnlog, nodes: readonly SurfaceNode[], provider?: string): Promise<Fields[]> =>
  toItems(messagesToSend(nodes, { provider }), provider, log.blobs)

/** Without the results that are supplied for a last answer's open calls, which the caller may yet add. */
async function storedItems(log: Turnlog, nodes: readonly SurfaceNode[]): Promise<AgentInputItem[]> {
  const items = await itemsIn(log, nodes)
  const calls = callsOfLastAnswer(nodes)
  const firstResult = items.findLastIndex((item) => !isResult(item)) + 1
  const isSupplied = (index: number): boolean =>
    index >= firstResult && calls[index - firstResult]?.answeredAt === undefined
  return items.filter((_, index) => !isSupplied(index)) as AgentInputItem[]
}

/** The SDK's `Session`. Popping and clearing change what the model sees, and erase nothing. */
export const historyOf = (
  log: Turnlog,
  id: string,
  provider: string | undefined,
  withSession: WithSession,
): AgentsSession => ({
  getSessionId: async () => id,
  async getItems(limit = Infinity) {
    const nodes = await log.sessions.core.observe(id, ({ state }) => [...state.surface.nodes])
    return nodes && limit > 0 ? (await storedItems(log, nodes)).slice(-limit) : []
  },
  addItems: (added) =>
    withSession(async (session) => {
      if (added.length === 0) return
      const items = new ItemTurn(log, session)
      const config = session.requestHeader()?.config ?? {
        provider: provider ?? 'OpenAIResponsesModel',
        model: 'unknown',
      }
      await items
        .add(added as Fields[], config)
        .catch((error: unknown) => items.turn.fail(error).then(() => Promise.reject(error)))
      await items.turn.end(items.hasOpenCalls ? { kind: 'blocked' } : undefined)
    }),
  popItem: () =>
    withSession(async (session) => {
      const item = (await storedItems(log, session.surfaceNodes)).at(-1)
      retractLastItem(session)
      return item
    }),
  clearSession: () => withSession(async (session) => retract(session, spokenNodes(session)[0])),
})
