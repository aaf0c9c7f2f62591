import type { Context } from '@deepseek-ai/cordis'
import type { Turnlog } from '../../open.ts'
import { ABORTED_BEFORE_DISPATCH } from '../../recorder/tool-call.ts'
import { type Agent, hostOf, type LlmRequest, type ToolExecution } from './host.ts'

/** Flushes before a request, before a top-level tool, and before a step. If the flush fails, that does not happen. */
export function joinWaterfalls(ctx: Context, { sessions }: Turnlog): void {
  const host = hostOf(ctx)
  host.on('llm/stream', ({ sessionId = '' }: LlmRequest, next: () => AsyncIterable<unknown>) => {
    const session = sessions.get(sessionId)
    if (!session) return next()
    return (async function* () {
      await sessions.flush(session)
      yield* next()
    })()
  })

  host.on('tools/execute', async ({ agent, parent, ...execution }: ToolExecution, next: () => unknown) => {
    if (!agent || parent !== undefined) return next()
    await sessions.flush(agent.session)
    if (!execution.signal.aborted) return next()
    const { text, ...info } = ABORTED_BEFORE_DISPATCH
    return { content: [{ type: 'text', text }], isError: true, error: { message: text, info } }
  })

  host.on('agent/pre-step', async ({ agent }: { agent: Agent }, next: () => unknown) => {
    await sessions.flush(agent.session)
    return next()
  })
}
