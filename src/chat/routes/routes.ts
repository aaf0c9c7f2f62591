import type { ToolSet } from 'ai'
import { SessionStorageError } from '../../contract/errors.ts'
import { messageOf, refuse, SessionValidationError } from '../../events/errors.ts'
import { createHeader } from '../../events/header.ts'
import { type Fields, isPlainText } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import { SessionQueryError } from '../../query/errors.ts'
import type { InterruptedSession, Watcher, WatchOptions } from '../../recovery/watcher.ts'
import { SessionTitleInvalidError } from '../../titles/stored-titles.ts'
import { recoverChat } from '../recover.ts'
import { addressOf, type ChatAddress, type ChatOptions, MAX_BODY_BYTES } from '../address.ts'
import type { AnswerContext, AnyAgent, RespondOptions, RespondSettings } from '../../integrations/ai-sdk/respond-options.ts'
import { LONGEST_ID } from '../request-body.ts'
import { refusalResponse, RequestError } from '../request-error.ts'
import { serve } from '../respond.ts'
import { CHAT_HANDLERS } from './chat-handlers.ts'
import { checkNotForgeable, json, jsonBodyOf, segmentsAfter, textIn } from './http.ts'
import { listChats, searchChats } from './sidebar.ts'
import { mayNeverServe, watchRoute } from './watch.ts'

export interface AgentContext extends AnswerContext {
  readonly id: string
  readonly tenant: string
  /** What the page posted, with any fields of your own. It is not stored, so in a recovery it is empty. */
  readonly body: Fields
}

type Answering<Tools extends ToolSet> = AnyAgent | RespondOptions<Tools>
type Awaitable<Value> = Value | Promise<Value>

export interface ChatRoutesOptions<Tools extends ToolSet = ToolSet> extends ChatOptions {
  readonly log: Turnlog
  /** Whose request this is. With no answer, the request gets 401. */
  tenant(request: Request): Awaitable<string | null | undefined>
  /**
   * An agent, the options of `chat.respond`, or a function that gives either. The function may throw a `Response` to
   * refuse. When an interrupted answer is continued, there is no request.
   */
  readonly agent:
    | Answering<Tools>
    | ((request: Request | undefined, context: AgentContext) => Awaitable<Answering<Tools>>)
  /** Where the routes are mounted, which is `useChat`'s `api`. Default: `/api/chat`. */
  readonly basePath?: string
  /** How this process watches for interrupted answers of these routes, or `false` for not at all. */
  readonly watch?: WatchOptions | false
  /** For a serverless host: gets a promise that resolves once the turn and its title are stored. */
  waitUntil?(ended: Promise<void>, request: Request): void
}

const isClientsMistake = (error: unknown): boolean =>
  error instanceof SessionValidationError ||
  error instanceof SessionTitleInvalidError ||
  (error instanceof SessionQueryError && /_(INVALID_(FILTER|LIMIT|QUERY|CURSOR)|STALE_CURSOR)$/.test(error.code))

/** Runs work whose only input is the client's, so that whatever it refuses is the client's mistake. */
const withClientInput = async <Result>(work: () => Awaitable<Result>): Promise<Result> => {
  try {
    return await work()
  } catch (error) {
    throw isClientsMistake(error) ? new RequestError(400, messageOf(error)) : error
  }
}

const asOptions = (given: Answering<ToolSet>): RespondOptions => ('version' in given ? { agent: given } : given)

/** The whole backend of a chat product, as one handler for any server that speaks `Request` and `Response`. */
export function chatRoutes<Tools extends ToolSet>(
  options: ChatRoutesOptions<Tools>,
): (request: Request) => Promise<Response> {
  const {
    log,
    tenant: tenantOf,
    agent,
    basePath = '/api/chat',
    waitUntil,
    watch = {},
    ...chatOptions
  } = options as ChatRoutesOptions
  if (typeof log?.tenant !== 'function') refuse('chatRoutes needs log, the store that await open() gives')
  if (typeof tenantOf !== 'function') refuse('chatRoutes needs tenant, a function that gives the user of a request')
  if (!agent)
    refuse('chatRoutes needs agent: a ToolLoopAgent, the options of streamText, or a function that gives either')
  const limit = chatOptions.maxBodyBytes ?? MAX_BODY_BYTES

  const settingsFor =
    (request: Request | undefined, about: Omit<AgentContext, keyof AnswerContext>): RespondSettings =>
    async (context) =>
      asOptions(typeof agent === 'function' ? await agent(request, { ...about, ...context }) : agent)

  const recover = ({ id, tenant = '' }: InterruptedSession): Promise<unknown> =>
    recoverChat(
      addressOf(log.tenant(tenant), id, { ...chatOptions, lockWaitMs: undefined }),
      settingsFor(undefined, { id, tenant, body: {} }),
    )
  const startWatching = (): Watcher | undefined => (watch ? watchRoute(log, basePath, recover, watch) : undefined)
  let watcher = mayNeverServe() ? undefined : startWatching()

  const chatOf = (tenant: string, id: string): Promise<ChatAddress> => {
    const mine = log.tenant(tenant)
    return withClientInput(() => {
      if (id.length > LONGEST_ID || !isPlainText(id))
        refuse(`a chat's id must be text of at most ${LONGEST_ID} characters`)
      mine.sessions.core.backend.checkHeader(createHeader(id))
      return { ...addressOf(mine, id, chatOptions), route: basePath, watcher }
    })
  }

  async function send(request: Request, tenant: string, idInPath: string | undefined): Promise<Response> {
    const body = await jsonBodyOf(request, limit)
    const id = idInPath ?? textIn(body, 'id')
    const { response, ended } = await serve(await chatOf(tenant, id), body, settingsFor(request, { id, tenant, body }))
    if (ended) waitUntil?.(ended, request)
    return response
  }

  async function route(request: Request): Promise<Response> {
    watcher ??= startWatching()
    const url = new URL(request.url)
    const segments = segmentsAfter(basePath, url)
    if (!segments || segments.length > 2)
      throw new RequestError(404, `there is no such route; chats are under ${basePath}`)
    checkNotForgeable(request)
    const tenant = await tenantOf(request)
    if (!tenant) throw new RequestError(401, 'sign in first')
    const [[id, action = ''], { method }, query] = [segments, request, url.searchParams]
    if (method === 'POST' && action === '') return send(request, tenant, id)
    if (method === 'GET' && id === undefined) {
      const [mine, words] = [log.tenant(tenant), query.get('q')?.trim()]
      return json(
        await withClientInput<object>(() => (words ? searchChats(mine, query, words) : listChats(mine, query))),
      )
    }
    const handler = CHAT_HANDLERS.get(`${method} ${action}`)
    if (!handler || id === undefined) throw new RequestError(404, `there is no route for ${method} here`)
    const chat = await chatOf(tenant, id)
    return withClientInput(() => handler({ chat, query, body: () => jsonBodyOf(request, limit) }))
  }

  /** The cause goes to the store's warnings, because it may hold what no client should see. */
  function failureResponse(cause: unknown): Response {
    if (cause instanceof Response) return cause
    const message = `a chat request failed: ${messageOf(cause)}`
    log.sessions.core.engine.options.onWarning({ code: 'TURNLOG_REQUEST_FAILED', message, cause })
    return json({ error: 'the server could not serve this request' }, cause instanceof SessionStorageError ? 503 : 500)
  }

  return (request) => route(request).catch(refusalResponse).catch(failureResponse)
}
