import {
  quote,
  refuse,
  SessionFormatUnsupportedError,
  type SessionLocation,
  SessionValidationError,
} from '../events/errors.ts'
import {
  type Envelope,
  isNewMessage,
  isSurfaceEvent,
  type SessionEvent,
  type SessionEventMap,
} from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { checkEnvelope, checkLoadable, needsItsPlugin } from '../events/load-checks.ts'
import { upgradeEvent } from '../events/older-shapes.ts'
import { lastTimeOf, type PackedRow, seqAfter } from '../events/packed-rows.ts'
import type { RequestHeader } from '../events/shapes.ts'
import { LIMITS_EVENT, registrationOf } from '../events/vocabulary.ts'
import { closersFor } from './closers.ts'
import { advance, BEFORE_FIRST_TURN, type Lifecycle } from './lifecycle.ts'
import { fingerprintOf, promptFingerprints } from './prompt-ids.ts'
import { headerIn } from './request-header.ts'
import { type CapturedNodes, type DeferredNodes, messageIn, Surface } from './surface.ts'

/** The first use of a type that the log cannot be resumed without. */
export interface PluginType {
  readonly type: string
  readonly seq: number
}

/** All of a log's state but the nodes of its surface, as plain JSON. */
export interface LogSummary {
  readonly seq: number
  readonly lastTime: number
  /** The seq of the latest `session/end-seed`, or -1. */
  readonly endSeedSeq: number
  readonly lifecycle: Lifecycle
  readonly requestHeader: RequestHeader | undefined
  readonly requestContext: SessionEventMap['request/context'] | undefined
  readonly pluginTypes: readonly PluginType[]
  /** The fingerprints of the prompts that replacements have removed from the surface. */
  readonly replacedPrompts: string
  /** The seq of the latest `turn/start`, and that of the latest turn which had a prompt. */
  readonly turnSeq: number
  readonly promptTurnSeq: number
  /** The payload of the latest `turnlog/model-limits` event for each model, by `routeKey`. */
  readonly modelLimits: Readonly<Record<string, unknown>>
  readonly surfaceLength: number
  readonly replaceGeneration: number
}

/** The state of a log at one instant. Taking it copies nothing. */
export interface StateCapture {
  readonly summary: LogSummary
  readonly nodes: CapturedNodes
}

export const routeKey = ({ provider, model }: { provider?: unknown; model?: unknown }): string =>
  JSON.stringify([provider, model])

const isNewPrompt = (event: Envelope): boolean =>
  event.type === 'user/message' && isNewMessage(event) && fieldsOf(fieldsOf(event.data).source).kind === 'user'

/** Puts the event's type and seq in front of a refusal. */
export function aboutEvent(error: unknown, type: unknown, seq: number): unknown {
  if (error instanceof SessionValidationError) error.message = `event ${seq} (${quote(type)}): ${error.message}`
  return error
}

/** The fold of a log: all that is needed to continue it, without the events themselves. */
export class LogState {
  /** The seq of the next event. */
  seq = 0
  lastTime = 0
  endSeedSeq = -1
  lifecycle = BEFORE_FIRST_TURN
  requestHeader: LogSummary['requestHeader']
  requestContext: LogSummary['requestContext']
  pluginTypes: readonly PluginType[] = []
  replacedPrompts = ''
  turnSeq = 0
  promptTurnSeq = 0
  modelLimits: LogSummary['modelLimits'] = {}
  surface = new Surface()

  static restore({ summary, nodes }: { summary: LogSummary; nodes: DeferredNodes }): LogState {
    const { surfaceLength: _, replaceGeneration, ...fields } = summary
    return Object.assign(new LogState(), fields, { surface: new Surface(nodes, replaceGeneration) })
  }

  capture(): StateCapture {
    const { surface, ...fields }: LogState = this
    const nodes = surface.capture()
    return { summary: { ...fields, surfaceLength: nodes.length, replaceGeneration: surface.generation }, nodes }
  }

  /** False only if the log has never had a prompt with this id. */
  mayHavePrompt(id: string): boolean {
    const isOnSurface = this.surface.nodes.some((node) => node.type === 'user/message' && messageIn(node).id === id)
    return isOnSurface || this.replacedPrompts.includes(fingerprintOf(id))
  }

  /** Refuses a log with a required type that this process has not registered. */
  checkTypesAreKnown(location?: SessionLocation): void {
    const unknown = this.pluginTypes.find(({ type }) => !registrationOf(type))
    if (!unknown) return
    throw new SessionFormatUnsupportedError(
      `event ${unknown.seq} has the unknown type ${quote(unknown.type)} and is not ignorable. ` +
        'Load the plugin that writes it, declare it with registerEventType, or run "turnlog doctor --repair --ignore-type TYPE".',
      location,
    )
  }

  closers(): SessionEvent[] {
    return closersFor(this.lifecycle, this.seq, this.lastTime)
  }

  /** Loads an event that was made elsewhere, and returns it in today's shape. A refusal changes nothing. */
  replay(given: unknown, sessionId: string): SessionEvent {
    try {
      checkEnvelope(given)
      if (given.seq !== this.seq) refuse(`its seq is ${given.seq}, but must be ${this.seq}`)
      const event = upgradeEvent(given, { sessionId, messageIdAt: (seq) => this.surface.messageAt(seq)?.id })
      checkLoadable(event)
      this.apply(event)
      return event as SessionEvent
    } catch (error) {
      throw aboutEvent(error, fieldsOf(given).type, this.seq)
    }
  }

  /** Deltas change nothing but the position. */
  skip(row: PackedRow): void {
    this.seq = seqAfter(row)
    this.lastTime = lastTimeOf(row)
  }

  /** Takes an event that passed the checks of loading. Only the surface can still refuse it. */
  apply(event: Envelope): void {
    const { type, seq } = event
    if (isSurfaceEvent(event)) this.replacedPrompts += promptFingerprints(this.surface.apply(event))
    else if (type === 'request/header') this.requestHeader = headerIn(event)
    else if (type === 'request/context') this.requestContext = event.data as LogSummary['requestContext']
    else if (type === 'turn/start') this.turnSeq = seq
    else if (type === LIMITS_EVENT)
      this.modelLimits = { ...this.modelLimits, [routeKey(fieldsOf(event.data))]: event.data }
    else if (type === 'session/end-seed') this.endSeedSeq = seq
    else if (needsItsPlugin(event) && !this.pluginTypes.some((known) => known.type === type)) {
      this.pluginTypes = [...this.pluginTypes, { type, seq }]
    }
    if (isNewPrompt(event)) this.promptTurnSeq = this.lifecycle.inTurn ? this.turnSeq : seq
    this.lifecycle = advance(this.lifecycle, event)
    this.seq = seq + 1
    this.lastTime = event.time
  }
}
