import { SessionStorageError } from '../../contract/errors.ts'
import { messageOf, refuse, SessionValidationError } from '../../events/errors.ts'
import { createHeader } from '../../events/header.ts'
import { type Fields, isPlainText } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import { SessionQueryError } from '../../query/errors.ts'
import type { InterruptedSession, Watcher, WatchOptions } from '../../recovery/watcher.ts'
import { SessionTitleInvalidError } from '../../titles/stored-titles.ts'
import { addressOf, type ChatAddress, type ChatOptions, MAX_BODY_BYTES } from '../address.ts'
import type { Driver, DriverContext, DriverSource } from '../driver.ts'
import { finishPageTurn, recoverChat } from '../recover.ts'
import { LONGEST_ID } from '../request-body.ts'
import { refusalResponse, RequestError } from '../request-error.ts'
import { serve } from '../respond.ts'
import { CHAT_HANDLERS, checkIsChat } from './chat-handlers.ts'
import { checkNotForgeable, json, jsonBodyOf, segmentsAfter, textIn } from './http.ts'
import { searchChats } from './search.ts'
import { listChats } from './sidebar.ts'
import { mayNeverServe, watchRoute } from './watch.ts'

export interface RequestContext {
  readonly id: string
  readonly tenant: string
  /** What the page posted, with any fields of your own. It is not stored, so in a recovery it is empty. */
  readonly body: Fields
}

type Awaitable<Value> = Value | Promise<Value>

/** Gives the driver for one turn. When an interrupted answer is continued, there is no request. */
export type DriverFor = (request: Request | undefined, context: DriverContext & RequestContext) => Promise<Driver>

/** The options of `chatRoutes` that are the same for every framework. */
export interface RoutesOptions extends ChatOptions {
  readonly log: Turnlog
  /** Whose request this is. With no answer, the request gets 401. */
  tenant(request: Request): Awaitable<string | null | undefined>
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
    throw isClientsMistake(error) ? new RequestError(400, 'bad_request', messageOf(error)) : error
  }
}

export function checkRoutesOptions({ log, tenant }: RoutesOptions): void {
  if (typeof log?.tenant !== 'function') refuse('chatRoutes needs log, the store that await open() gives')
  if (typeof tenant !== 'function') refuse('chatRoutes needs tenant, a function that gives the user of a request')
}

export function routesWith(options: RoutesOptions, driverFor: DriverFor): (request: Request) => Promise<Response> {
  const { log, tenant: tenantOf, basePath = '/api/chat', waitUntil, watch = {}, ...chatOptions } = options
  const limit = chatOptions.maxBodyBytes ?? MAX_BODY_BYTES

  const sourceFor =
    (request: Request | undefined, about: RequestContext): DriverSource =>
    (context) =>
      driverFor(request, { ...about, ...context })

  function recover({ id, tenant = '' }: InterruptedSession): Promise<unknown> {
    const chat = addressOf(log.tenant(tenant), id, { ...chatOptions, lockWaitMs: undefined })
    return recoverChat(chat, (run, plan) =>
      finishPageTurn(chat, run, plan, sourceFor(undefined, { id, tenant, body: {} })),
    )
  }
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
    const { response, ended } = await serve(await chatOf(tenant, id), body, sourceFor(request, { id, tenant, body }))
    if (ended) waitUntil?.(ended, request)
    return response
  }

  async function route(request: Request): Promise<Response> {
    watcher ??= startWatching()
    const url = new URL(request.url)
    const segments = segmentsAfter(basePath, url)
    if (!segments || segments.length > 2)
      throw new RequestError(404, 'route_not_found', `there is no such route; chats are under ${basePath}`)
    checkNotForgeable(request)
    const tenant = await tenantOf(request)
    if (!tenant) throw new RequestError(401, 'unauthorized', 'sign in first')
    const [[id, action = ''], { method }, query] = [segments, request, url.searchParams]
    if (method === 'POST' && action === '') return send(request, tenant, id)
    if (method === 'GET' && id === undefined) {
      const [mine, words] = [log.tenant(tenant), query.get('q')?.trim()]
      return json(
        await withClientInput<object>(() => (words ? searchChats(mine, query, words) : listChats(mine, query))),
      )
    }
    const handler = CHAT_HANDLERS.get(`${method} ${action}`)
    if (!handler || id === undefined)
      throw new RequestError(404, 'route_not_found', `there is no route for ${method} here`)
    const chat = await chatOf(tenant, id)
    await checkIsChat(chat, `${method} ${action}`)
    return withClientInput(() => handler({ chat, query, body: () => jsonBodyOf(request, limit) }))
  }

  /** The cause goes to the store's warnings, because it may hold what no client should see. */
  function failureResponse(cause: unknown): Response {
    if (cause instanceof Response) return cause
    const message = `a chat request failed: ${messageOf(cause)}`
    log.sessions.core.engine.options.onWarning({ code: 'TURNLOG_REQUEST_FAILED', message, cause })
    return json(
      { error: 'the server could not serve this request', code: 'server_error' },
      cause instanceof SessionStorageError ? 503 : 500,
    )
  }

  return (request) => route(request).catch(refusalResponse).catch(failureResponse)
}
