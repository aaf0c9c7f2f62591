import type { AgentInputItem, Session as AgentsSession } from '@openai/agents-core'
import type { ChatRun } from '../../chat/chat-run.ts'
import { appendApprovalRequests } from '../../chat/waiting.ts'
import type { Fields } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import { messagesToSend } from '../../recorder/provider-messages.ts'
import { retract } from '../../recorder/replacements.ts'
import { callsOfLastAnswer } from '../../session/call-pairs.ts'
import type { SurfaceNode } from '../../session/surface.ts'
import { itemsOfEach } from './from-blocks.ts'
import { ItemTurn } from './item-turn.ts'
import { retractLastItem, spokenNodes } from './retract.ts'
import { isResult } from './to-blocks.ts'

export const itemsIn = async (log: Turnlog, nodes: readonly SurfaceNode[], provider?: string): Promise<Fields[]> =>
  (await itemsOfEach(messagesToSend(nodes, { provider }), provider, log.blobs)).flat()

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
export function historyOf(
  log: Turnlog,
  id: string,
  provider: string | undefined,
  acquire: () => Promise<ChatRun>,
): AgentsSession {
  async function inRun<T>(work: (run: ChatRun) => Promise<T>): Promise<T> {
    const run = await acquire()
    const result = await work(run).catch((error: unknown) => run.fail(error))
    await run.close()
    return result
  }
  return {
    getSessionId: async () => id,
    async getItems(limit = Infinity) {
      const nodes = await log.sessions.core.observe(id, ({ state }) => [...state.surface.nodes])
      return nodes && limit > 0 ? (await storedItems(log, nodes)).slice(-limit) : []
    },
    addItems: (added) =>
      inRun(async (run) => {
        if (added.length === 0) return
        const items = new ItemTurn(run)
        const config = run.session.requestHeader()?.config ?? {
          provider: provider ?? 'OpenAIResponsesModel',
          model: 'unknown',
        }
        await items.add(added, config)
        if (items.hasOpenCalls) appendApprovalRequests(run.session, [])
        await run.turn.end(items.hasOpenCalls ? { kind: 'blocked' } : undefined)
      }),
    popItem: () =>
      inRun(async ({ session }) => {
        const item = (await storedItems(log, session.surfaceNodes)).at(-1)
        retractLastItem(session)
        return item
      }),
    clearSession: () => inRun(async ({ session }) => retract(session, spokenNodes(session)[0])),
  }
}
