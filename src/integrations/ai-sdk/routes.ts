import type { ToolSet } from 'ai'
import { checkRoutesOptions, type RequestContext, type RoutesOptions, routesWith } from '../../chat/routes/routes.ts'
import { refuse } from '../../events/errors.ts'
import type { ReturningOnly } from '../adapter/returning-only.ts'
import { driverOf } from './driver.ts'
import type { AnswerContext, AnyAgent, RespondOptions } from './respond-options.ts'

export type AgentContext = AnswerContext & RequestContext

type Answerer<Tools extends ToolSet> = AnyAgent | RespondOptions<Tools>

export interface ChatRoutesOptions<Tools extends ToolSet = ToolSet, Given = unknown> extends RoutesOptions {
  /**
   * An agent, the options of `chat.respond`, or a function that gives either. The function may throw a `Response` to
   * refuse. When an interrupted answer is continued, there is no request.
   */
  readonly agent:
    | Answerer<Tools>
    | (((request: Request | undefined, context: AgentContext) => Answerer<Tools> | Promise<Answerer<Tools>>) &
        ReturningOnly<Answerer<Tools>, Given>)
}

/** The whole backend of a chat product, as one handler for any server that speaks `Request` and `Response`. */
export function chatRoutes<Tools extends ToolSet, Given = unknown>(
  options: ChatRoutesOptions<Tools, Given>,
): (request: Request) => Promise<Response> {
  const { agent, ...routeOptions } = options as ChatRoutesOptions
  checkRoutesOptions(routeOptions)
  if (!agent)
    refuse('chatRoutes needs agent: a ToolLoopAgent, the options of streamText, or a function that gives either')
  return routesWith(routeOptions, async (request, context) => {
    const given = typeof agent === 'function' ? await agent(request, context) : agent
    return driverOf('version' in given ? { agent: given } : given)
  })
}
