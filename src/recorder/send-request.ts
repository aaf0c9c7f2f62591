import { asJson, type JsonObject, type JsonValue } from '../events/json.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { canonicalHeader, headerEquals } from '../session/request-header.ts'
import type { Session } from '../session/session.ts'
import type { SurfaceNode } from '../session/surface.ts'
import { untilAborted } from '../store/abort.ts'
import { explained, failureOf, isRefusal } from './failures.ts'
import type { Model, ModelCall, Reply, SessionFiles } from './model-call.ts'
import { withNotices } from './notices.ts'
import { replaceNodes } from './replacements.ts'
import { buildRequest, piecesOf, REQUEST_EVENT, type RequestDifference } from './request.ts'

export interface RequestSettings extends RequestHeader {
  /** The size of the model's context, in tokens. */
  readonly contextWindow?: number
  /** What `config` has no place for, such as `topP`. It is logged with each request, so keep secrets out of it. */
  readonly settings?: JsonObject
  /** Who is speaking, where several agents share a session. It is stored in the answer's `source`. */
  readonly agent?: string
  /** Changes the messages for this request alone, and the difference is logged. Give back the same object for each that stays. */
  edit?(messages: Message[], about: { readonly isSecondTry: boolean }): readonly Message[] | Promise<readonly Message[]>
}

/** What sending a request needs of its turn. */
export interface StepContext {
  readonly session: Session
  readonly call: ModelCall
  readonly files: SessionFiles
  readonly signal: AbortSignal
  /** Makes the log durable, and rejects if the turn cannot go on. */
  checkpoint(): Promise<void>
  isOfThisTurn(node: SurfaceNode): boolean
}

/** The sessions that have sent a request since they came alive. */
const hasRequested = new WeakSet<Session>()

export function logHeader(session: Session, { contextWindow, ...settings }: RequestSettings): RequestHeader {
  const header = canonicalHeader(settings)
  const previous = session.requestHeader()
  const isFirst = !hasRequested.has(session)
  if (!previous || isFirst || !headerEquals(previous, header)) {
    session.append('request/header', { header, reason: !previous ? 'initial' : isFirst ? 'resume' : 'change' })
    hasRequested.add(session)
  }
  const { provider, model } = header.config
  const context = session.requestContext()
  const isSame = context?.provider === provider && context.model === model && context.contextWindow === contextWindow
  if (!isSame && (context || contextWindow !== undefined))
    session.append('request/context', { provider, model, contextWindow })
  return session.requestHeader()!
}

/**
 * What a second try changes. The turn's own prompt stays, because it must fail if it is the cause. So does the turn's own
 * reasoning, which a provider needs back with its calls.
 */
function changesFor({ session, isOfThisTurn }: StepContext, provider: string): SurfaceNode[] {
  return session.surfaceNodes.flatMap((node) => {
    const changed = node.type !== 'tool/result' && isOfThisTurn(node) ? node : withNotices(node, provider)
    return changed === node ? [] : [changed]
  })
}

function logDifference({ session, call }: StepContext, difference: RequestDifference): void {
  if (Object.values(difference).some(Boolean))
    session.append(REQUEST_EVENT, asJson({ ...call.at, ...difference }) as JsonValue, { ignorable: true })
}

/** Stores what a second try changed. That goes before its answer, which was made with the changes in place. */
function accept(step: StepContext, changed: readonly SurfaceNode[], { settings, messages }: RequestDifference): void {
  const { session, call } = step
  replaceNodes(session, changed)
  if (session.lifecycle.pending.length === 0) return
  // The format counts the calls of a replacing answer as unanswered until the step ends, so the answer gets the next one.
  session.append('step/end', call.at)
  call.at = session.append('step/start', { ...call.at, step: call.at.step + 1 }).data
  logDifference(step, { settings, messages })
}

/** Sends a step's request once it is durable. If that is refused, it tries once more with notices. */
export async function sendRequest(
  step: StepContext,
  header: RequestHeader,
  { settings: given, edit }: RequestSettings,
  model: Model,
): Promise<Reply> {
  const { session, call, files, signal } = step
  const settings = given && Object.keys(given).length > 0 ? given : undefined

  async function attempt(known: RequestDifference, changed?: readonly SurfaceNode[]): Promise<Reply> {
    const isSecondTry = known.notices !== undefined
    const request = buildRequest(session.surfaceNodes, header, known)
    const messages = edit
      ? [...(await untilAborted((async () => edit([...request.messages], { isSecondTry }))(), signal))]
      : request.messages
    const difference = { ...known, messages: piecesOf(request.messages, messages) }
    logDifference(step, difference)
    call.beforeOutput = changed && (() => accept(step, changed, difference))
    await step.checkpoint()
    const ask = async (): Promise<Reply> =>
      call.record(await model({ ...request, messages, files, signal, ...(isSecondTry && { isSecondTry }) }))
    return untilAborted(ask(), signal)
  }

  try {
    return await attempt({ settings })
  } catch (error) {
    const changed =
      isRefusal(error) && !call.hasOutput && !signal.aborted ? changesFor(step, header.config.provider) : []
    if (changed.length === 0) throw explained(error)
    const second = attempt({ settings, failure: failureOf(error), notices: changed.map(({ seq }) => seq) }, changed)
    return second.catch((failure: unknown) => Promise.reject(explained(failure)))
  }
}
