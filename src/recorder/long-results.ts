// Cuts the results of a step that are together too long for one request.
import { blocksOf } from '../events/content.ts'
import { fieldsOf } from '../events/json.ts'
import type { Message } from '../events/shapes.ts'
import type { Session } from '../session/session.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { shortened, withChanges, withContent } from './notices.ts'
import { providerMessages } from './provider-messages.ts'
import { sum, type TokenCount } from './token-count.ts'

const LEAST_KEPT_CHARACTERS = 200

/** The places of the results of each answer whose results are together over the window. */
export function oversizedResults(nodes: readonly SurfaceNode[], tokens: readonly number[], window: number): number[][] {
  const groups: number[][] = []
  for (const [index, { type }] of nodes.entries())
    if (type === 'tool/result' && !(nodes[index - 1]?.type === type && groups.at(-1)?.push(index))) groups.push([index])
  return groups.filter((group) => sum(group.map((index) => tokens[index]!)) > window)
}

/** Each long result of the oversized groups, cut to its share. It is filtered first, or the cut could hide what the filter looks for. */
export async function shortenedResults(
  session: Session,
  { tokens }: TokenCount,
  window: number,
  filter: Filter | undefined,
): Promise<SurfaceNode[]> {
  const nodes = session.surfaceNodes
  const groups = oversizedResults(nodes, tokens, window)
  if (groups.length === 0) return []
  const whole = filter ? providerMessages(session, session.requestHeader()?.config) : []
  const filtered = (await filter?.([...whole])) ?? []
  const asFiltered = (node: SurfaceNode): SurfaceNode => {
    const sent = whole.find(({ id }) => id === messageIn(node).id)
    if (!sent || filtered.includes(sent)) return node
    const { callId } = fieldsOf(sent.source)
    const rewritten = filtered.find(({ source }) => source.kind === 'tool' && source.callId === callId)
    return rewritten ? withContent(node, blocksOf(rewritten.content[0])) : withChanges(node, ['withheld'])
  }
  return groups.flatMap((group) => {
    const share = Math.max(LEAST_KEPT_CHARACTERS, Math.floor(window / Math.max(2, group.length)))
    const long = group.map((index) => nodes[index]!).filter((node) => shortened(node, share * 2, share) !== node)
    return long.map((node) => shortened(asFiltered(node), share * 2, share))
  })
}

/** What an application makes of a request's messages. */
export type Filter = (messages: Message[]) => readonly Message[] | Promise<readonly Message[]>
