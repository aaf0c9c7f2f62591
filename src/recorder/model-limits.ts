// What a session has learned about one model from its refusals. It is in the log, so every process knows it.
import { isDeepStrictEqual } from 'node:util'
import { asJson, fieldsOf, type JsonValue } from '../events/json.ts'
import { LEFT_OUT_EVENT, LIMITS_EVENT } from '../events/vocabulary.ts'
import { routeKey } from '../session/log-state.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { hasFiles, withChanges } from './notices.ts'
import { isAbout, type Omission, omissionOf, omissionsByNode } from './omissions.ts'
import { bindsReasoning, signerOf } from './provider-quirks.ts'

export interface Route {
  readonly provider: string
  readonly model: string
}

export interface ModelLimits {
  /** The messages are compacted before they reach this many tokens, because the model has refused more. */
  readonly tokens?: number
  /** What every request to this model leaves out. */
  readonly standing?: readonly Omission[]
  /**
   * The omissions with which the latest refused request was accepted. The rest of that turn keeps them, and the next turn
   * tries the whole request. `counts` says whether a refusal in that next turn is the second in a row.
   */
  readonly cure?: { readonly turn: number; readonly omissions: readonly Omission[]; readonly counts: boolean }
}

export function limitsOf(session: Session, route: Route | undefined): ModelLimits {
  const {
    provider: _provider,
    model: _model,
    ...limits
  } = fieldsOf(route && session.timeline.state.modelLimits[routeKey(route)])
  return limits
}

export function updateLimits(session: Session, { provider, model }: Route, changes: ModelLimits): void {
  const before = limitsOf(session, { provider, model })
  const limits = asJson({ ...before, ...changes })
  if (!isDeepStrictEqual(before, limits))
    session.append(LIMITS_EVENT, asJson<object>({ provider, model, ...limits }) as JsonValue, { ignorable: true })
}

/** The messages that the model took only as a notice, or cut short, in the turn that was last refused. */
export const neverAccepted = ({ cure }: ModelLimits): Omission[] =>
  cure?.omissions.filter(({ change }) => change === 'withheld' || change === 'shortened') ?? []

/**
 * The permanent omissions that apply to a request of this turn. Anthropic binds reasoning to all that came before it, so the reasoning of an
 * earlier turn that was sent in a plain form cannot be sent with the whole request.
 */
export function standingIn(session: Session, route: Route, turn: number): readonly Omission[] {
  const { standing = [], cure } = limitsOf(session, route)
  const inForce = [...omissionsByNode(session.surfaceNodes, standing).values()].flat()
  if (!cure || cure.turn === turn || !bindsReasoning(signerOf(route))) return inForce
  const isBound = (node: SurfaceNode): boolean =>
    fieldsOf(node.data).turn === cure.turn &&
    withChanges(node, ['unsigned']) !== node &&
    !inForce.some((each) => isAbout(each, node))
  return [...inForce, ...session.surfaceNodes.filter(isBound).map((node) => omissionOf(node, 'unsigned', 0))]
}

/** Says which prompts and files the next answer was made without, for the page to show. */
export function logLeftOut(session: Session, omissions: readonly Omission[]): void {
  const omitted = [...omissionsByNode(session.surfaceNodes, omissions)]
  const nodesWith = (...changes: Omission['change'][]): SurfaceNode[] =>
    omitted.flatMap(([node, each]) => (each.some(({ change }) => changes.includes(change)) ? [node] : []))
  const idOf = (node: SurfaceNode): string => {
    const { id, source } = messageIn(node)
    return source.kind === 'tool' ? source.callId : id
  }
  const prompts = nodesWith('withheld').flatMap((node) => (node.type === 'user/message' ? [idOf(node)] : []))
  const files = nodesWith('withheld', 'withoutFiles').filter(hasFiles).map(idOf)
  if (prompts.length + files.length > 0) session.append(LEFT_OUT_EVENT, { prompts, files }, { ignorable: true })
}
