// What a step's request is made from, and the header that it logs.
import type { JsonObject } from '../events/json.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { canonicalHeader, headerEquals } from '../session/request-header.ts'
import type { Session } from '../session/session.ts'
import type { SurfaceNode } from '../session/surface.ts'
import type { Warn } from '../store/warnings.ts'
import type { CompactionSetting } from './compaction.ts'
import type { Model, ModelCall, SessionFiles } from './model-call.ts'
import type { Change } from './notices.ts'

export interface RequestSettings extends RequestHeader {
  /** The size of the model's context, in tokens. */
  readonly contextWindow?: number
  /** What `config` has no place for, such as `topP`. It is logged with each request, so keep secrets out of it. */
  readonly settings?: JsonObject
  /** Who is speaking, where several agents share a session. It is stored in the answer's `source`. */
  readonly agent?: string
  /** Changes the messages for this request alone, and the difference is logged. Give back the same object for each that stays. */
  edit?(messages: Message[], about: EditContext): readonly Message[] | Promise<readonly Message[]>
  readonly compaction?: CompactionSetting
  /** Writes summaries if `compaction` has no `summarize`. Default: the step's model, with `purpose: 'summary'`. */
  readonly summaryModel?: Model
}

export interface EditContext {
  readonly isSecondTry: boolean
  /** Whether the messages may differ from those that `providerMessages` gave when the step began. */
  readonly isRebuilt: boolean
  /** By message id, the changes of the plain form. The messages have them already. */
  readonly changes?: ReadonlyMap<string, readonly Change[]>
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
