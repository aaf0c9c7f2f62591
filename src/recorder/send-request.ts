import { quote } from '../events/errors.ts'
import { asJson, type JsonObject, type JsonValue } from '../events/json.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { canonicalHeader, headerEquals } from '../session/request-header.ts'
import type { Session } from '../session/session.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import type { Warn } from '../store/warnings.ts'
import { untilAborted } from '../store/abort.ts'
import { explained, failureOf, isRefusal } from './failures.ts'
import type { Model, ModelCall, Reply, SessionFiles } from './model-call.ts'
import { withheld, withNotices } from './notices.ts'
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
  readonly warn: Warn
  /** Makes the log durable, and rejects if the turn cannot go on. */
  checkpoint(): Promise<void>
  isOfThisTurn(node: SurfaceNode): boolean
}

interface Changes {
  readonly nodes: SurfaceNode[]
  readonly notices: number[]
  readonly withheld: number[]
}

/** It says nothing about a request's content, and a token may have been renewed by the second try. */
const UNAUTHORIZED = 401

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
 * reasoning, which a provider needs back with its calls. What earlier turns left unanswered was never accepted by any
 * provider, so it is withheld whole, unless it is all that there is to answer.
 */
function changesFor(
  { session, isOfThisTurn }: StepContext,
  provider: string,
  sent: readonly Message[] | undefined,
): Changes {
  const nodes = session.surfaceNodes
  const sentIds = sent && new Set(sent.map(({ id }) => id))
  const lastAnswer = lastAnswerIn(nodes)
  const hasOwnPrompt = nodes.some((node) => node.type === 'user/message' && isOfThisTurn(node))
  const changes: Changes = { nodes: [], notices: [], withheld: [] }
  for (const [index, node] of nodes.entries()) {
    const { id, source } = messageIn(node)
    const isOwn = isOfThisTurn(node)
    if (sentIds?.has(id) === false || (isOwn && node.type !== 'tool/result')) continue
    const isSuspect = hasOwnPrompt && !isOwn && index > lastAnswer && (source.kind === 'user' || source.kind === 'tool')
    const changed = isSuspect ? withheld(node) : withNotices(node, provider)
    if (changed === node) continue
    changes.nodes.push(changed)
    changes[isSuspect ? 'withheld' : 'notices'].push(node.seq)
  }
  return changes
}

function logDifference({ session, call }: StepContext, difference: RequestDifference): void {
  if (Object.values(difference).some(Boolean))
    session.append(REQUEST_EVENT, asJson({ ...call.at, ...difference }) as JsonValue, { ignorable: true })
}

/** Stores what a second try changed. That goes before its answer, which was made with the changes in place. */
function accept(step: StepContext, changed: readonly SurfaceNode[], { settings, messages }: RequestDifference): void {
  const { session, call } = step
  replaceNodes(session, changed, 'shortened')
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
  /** What was sent, if the application only chose among the log's messages. Those that it left out cannot be the cause. */
  let selected: readonly Message[] | undefined

  async function attempt(known: RequestDifference, changed?: readonly SurfaceNode[]): Promise<Reply> {
    const isSecondTry = known.notices !== undefined
    const request = buildRequest(session.surfaceNodes, header, known)
    const messages = edit
      ? [...(await untilAborted((async () => edit([...request.messages], { isSecondTry }))(), signal))]
      : request.messages
    const difference = { ...known, messages: piecesOf(request.messages, messages) }
    selected = difference.messages?.every((piece) => !('role' in piece)) ? messages : undefined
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
    const failure = failureOf(error)
    const mayHelp = isRefusal(error) && failure.status !== UNAUTHORIZED && !call.hasOutput && !signal.aborted
    const { nodes = [], ...seqs } = mayHelp ? changesFor(step, header.config.provider, selected) : {}
    if (nodes.length === 0) throw explained(error)
    const reply = await attempt({ settings, failure, ...seqs }, nodes).catch((second: unknown) =>
      Promise.reject(explained(second)),
    )
    const message = `a request of session ${quote(session.id)} was refused (${failure.message}), so ${nodes.length} of its messages now have notices in them`
    step.warn({ code: 'TURNLOG_CONTENT_LEFT_OUT', message, cause: error })
    return reply
  }
}
