// Decides what becomes of each call that an interrupted turn left without a true result.
import { errorCodeOf, saysNotStarted } from '../conversation/calls.ts'
import type { Envelope } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { APPROVAL_EVENT, RECOVERY_EVENT } from '../events/vocabulary.ts'
import { callsOfLastAnswer, lastAnswerIn } from '../session/call-pairs.ts'
import { TOOL_OUTCOME_UNKNOWN } from '../session/closers.ts'
import { eventsWithoutChunks } from '../session/history.ts'
import type { Session } from '../session/session.ts'
import { messageIn, originalSeqOf, type SurfaceNode } from '../session/surface.ts'
import { type InterruptedTurn, interruptedTurnOf } from './interrupted-turn.ts'
import { isPassedOver } from './open-calls.ts'
import { canGoOn } from './prompts.ts'
import { retractOne } from './replacements.ts'
import { DENIED, ToolOutput, type ToolRequest } from './tool-call.ts'
import type { Turn } from './turn.ts'

export type IsSafeToRepeat = (call: ToolRequest) => boolean

/** A call of the last answer that the interrupted work was to run, and that has no result from its tool. */
interface OpenCall {
  readonly call: ToolRequest
  /** The result that a crash or a handover gave it, if it has one. */
  readonly placeholder: SurfaceNode | undefined
  /** The seq of its `tool/call`, if its tool may have run. */
  readonly startedAt: number | undefined
  /** The payload of its `turnlog/approval` event, if it has one. */
  readonly verdict: { readonly approved?: unknown; readonly reason?: unknown } | undefined
}

export interface CallsToRun {
  /** Calls that nobody has approved. One that needs approval must still be asked for. */
  readonly undecided: ToolRequest[]
  readonly approved: ToolRequest[]
}

/** A `tool/call` counts unless its own result says that the tool never began. */
function startOf(id: string, events: readonly Envelope[]): number | undefined {
  const neverBegan = new Set(events.flatMap((event) => (saysNotStarted(event) ? (event.sourceEventSeqs ?? []) : [])))
  return events.findLast(
    ({ type, data, seq }) => type === 'tool/call' && fieldsOf(data).callId === id && !neverBegan.has(seq),
  )?.seq
}

/** What is left to do of an interrupted turn. */
export class RecoveryPlan {
  readonly interrupted: InterruptedTurn
  /** The last answer, if the interrupted work made it. */
  readonly ownAnswer: SurfaceNode | undefined
  readonly #session: Session
  readonly #openCalls: OpenCall[]

  private constructor(session: Session, interrupted: InterruptedTurn, answerPlace: number, later: readonly Envelope[]) {
    const nodes = session.surfaceNodes
    const isOwn = ({ data }: Pick<Envelope, 'data'>): boolean => Number(fieldsOf(data).turn) >= interrupted.firstTurn
    const answer = nodes[answerPlace]
    this.interrupted = interrupted
    // An answer that is marked as interrupted is the kept text of an earlier one.
    this.ownAnswer = answer && isOwn(answer) && !fieldsOf(answer.data).interrupted ? answer : undefined
    this.#session = session
    this.#openCalls = callsOfLastAnswer(nodes).flatMap(({ block, answeredAt }): OpenCall[] => {
      const call = { id: String(block.id), name: String(block.name), arguments: String(block.arguments) }
      const result = answeredAt === undefined ? undefined : nodes[answerPlace + answeredAt]
      const isPlaceholder =
        result &&
        isOwn(result) &&
        !isPassedOver(result) &&
        (saysNotStarted(result) || errorCodeOf(result) === TOOL_OUTCOME_UNKNOWN)
      const verdict = later.findLast(
        (event) => event.type === APPROVAL_EVENT && isOwn(event) && fieldsOf(event.data).callId === call.id,
      )
      const startedAt = startOf(call.id, later)
      // Any other call is from an earlier turn, and either still waits for a person or was passed over.
      const isDue = this.ownAnswer !== undefined || verdict !== undefined || isPlaceholder
      return isDue && (!result || isPlaceholder)
        ? [{ call, placeholder: result, startedAt, verdict: verdict && fieldsOf(verdict.data) }]
        : []
    })
  }

  /** Resolves to `undefined` if the session has no interrupted turn. */
  static async of(session: Session): Promise<RecoveryPlan | undefined> {
    const interrupted = await interruptedTurnOf(session.timeline)
    if (!interrupted) return undefined
    const place = lastAnswerIn(session.surfaceNodes)
    const answer = session.surfaceNodes[place]
    const from = answer ? originalSeqOf(answer) : session.seq
    await session.loadHistory(from)
    const plan = new RecoveryPlan(session, interrupted, place, [...eventsWithoutChunks(session, from, session.seq)])
    // A process may have died before it stored the turn's prompt.
    return plan.isCurrent && (plan.ownAnswer || canGoOn(session)) ? plan : undefined
  }

  /** False once another caller has begun a turn. */
  get isCurrent(): boolean {
    return this.#session.lifecycle.turn === this.interrupted.turn
  }

  /** The answer that ended the work, if only the end of the turn is missing. */
  get finalAnswer(): SurfaceNode | undefined {
    const asksForTools = this.ownAnswer && messageIn(this.ownAnswer).content.some(({ type }) => type === 'tool-call')
    return asksForTools || canGoOn(this.#session) ? undefined : this.ownAnswer
  }

  /** The calls that never began, and those that may have run and are safe to repeat. */
  callsToRun(isSafeToRepeat: IsSafeToRepeat): CallsToRun {
    const due = this.#openCalls.filter(({ call, startedAt }) => startedAt === undefined || isSafeToRepeat(call))
    return {
      undecided: due.flatMap(({ call, verdict }) => (verdict ? [] : [call])),
      approved: due.flatMap(({ call, verdict }) => (verdict?.approved === true ? [call] : [])),
    }
  }

  /** Begins a new turn as the interrupted one's continuation. Each open call that is not to run gets its last result. */
  begin(turn: Turn, { undecided, approved }: CallsToRun): void {
    const { firstTurn, attempts } = this.interrupted
    this.#session.append(RECOVERY_EVENT, { turn: firstTurn, attempts }, { ignorable: true })
    for (const { call, placeholder, startedAt, verdict } of this.#openCalls) {
      const isDenied = verdict !== undefined && verdict.approved !== true
      const willRun = undecided.includes(call) || approved.includes(call)
      if (placeholder && (willRun || isDenied)) retractOne(this.#session, placeholder, 'recovery')
      if (isDenied) turn.answer(call, new ToolOutput(String(verdict.reason || DENIED), { isError: true }))
      else if (!willRun && !placeholder) turn.answerUnknown(call.id, startedAt!)
    }
  }
}
