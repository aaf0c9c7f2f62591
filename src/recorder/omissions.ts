// What a request leaves out because a model refused it, and the order in which smaller and larger omissions are tried.
import { isSummary } from '../conversation/reasons.ts'
import { lastAnswerIn } from '../session/call-pairs.ts'
import { messageIn, originalSeqOf, type SurfaceNode } from '../session/surface.ts'
import { type Change, CHANGES, withChanges } from './notices.ts'

/** One change to one message. An edited prompt keeps its id, and a repair may move a seq, so both must match. */
export interface Omission {
  readonly change: Change
  readonly seq: number
  readonly id: string
  /** The seq from which requests were sent this way. Reasoning that was signed before it is no longer valid. */
  readonly since: number
}

/** A list with more messages than this is tried in this many groups, which bounds the number of refused requests. */
const MOST_GROUPS = 6

export const isAbout = ({ seq, id }: Omission, node: SurfaceNode): boolean =>
  seq === originalSeqOf(node) && id === messageIn(node).id

export const omissionOf = (node: SurfaceNode, change: Change, since: number): Omission => ({
  change,
  seq: originalSeqOf(node),
  id: messageIn(node).id,
  since,
})

/** Each node that has omissions, with them. */
export function omissionsByNode(
  nodes: readonly SurfaceNode[],
  omissions: readonly Omission[],
): Map<SurfaceNode, Omission[]> {
  const bySeq = new Map(omissions.length > 0 ? nodes.map((node) => [originalSeqOf(node), node]) : [])
  const found = new Map<SurfaceNode, Omission[]>()
  for (const omission of omissions) {
    const node = bySeq.get(omission.seq)
    if (node && isAbout(omission, node)) found.set(node, [...(found.get(node) ?? []), omission])
  }
  return found
}

/** The nodes as a model with these omissions is sent them. */
export function withOmissions(nodes: readonly SurfaceNode[], omissions: readonly Omission[]): readonly SurfaceNode[] {
  const found = omissionsByNode(nodes, omissions)
  const changesOf = (node: SurfaceNode): Change[] => found.get(node)?.map(({ change }) => change) ?? []
  return found.size === 0 ? nodes : nodes.map((node) => withChanges(node, changesOf(node)))
}

export interface Suspects {
  readonly nodes: readonly SurfaceNode[]
  /** The omissions that the refused request had already. */
  readonly made: readonly Omission[]
  /** The messages that this model has been sent only as a notice, which may be withheld again although an answer now follows them. */
  readonly neverAccepted: readonly Omission[]
  readonly since: number
  isOfThisTurn(node: SurfaceNode): boolean
  /** Whether the application's filter rewrote its text. Cutting it first could hide from that filter what it looks for. */
  wasRewritten(node: SurfaceNode): boolean
  mayChange(node: SurfaceNode, change: Change): boolean
}

/** Every further omission that could mend a refused request. */
export function possibleOmissions(suspects: Suspects): Omission[] {
  const { nodes, since } = suspects
  const lastAnswer = lastAnswerIn(nodes)
  const lastPrompt = nodes.findLastIndex((node) => node.type === 'user/message' && !isSummary(messageIn(node)))
  const made = omissionsByNode(nodes, suspects.made)
  return nodes.flatMap((node, index) => {
    const { source } = messageIn(node)
    // A message can be withheld only if a later prompt is left for the model to answer.
    const isUnanswered =
      index > lastAnswer && index < lastPrompt && !suspects.isOfThisTurn(node) && ['user', 'tool'].includes(source.kind)
    const mayBeWithheld = isUnanswered || suspects.neverAccepted.some((each) => isAbout(each, node))
    const isMade = (change: Change): boolean =>
      made.get(node)?.some((each) => each.change === change || each.change === 'withheld') ?? false
    const cannotBeCut = withChanges(node, ['shortened']) !== node && suspects.wasRewritten(node)
    const hasEffect = (change: Change): boolean => {
      if (change === 'withheld') return mayBeWithheld || cannotBeCut
      return !(change === 'shortened' && cannotBeCut) && withChanges(node, [change]) !== node
    }
    return CHANGES.filter((change) => !isMade(change) && suspects.mayChange(node, change) && hasEffect(change)).map(
      (change) => omissionOf(node, change, since),
    )
  })
}

/** Newest first, because the newest message is the likeliest cause. */
function groupsOf(omissions: readonly Omission[]): Omission[][] {
  const size = Math.ceil(omissions.length / MOST_GROUPS)
  const groups: Omission[][] = []
  for (let end = omissions.length; end > 0; end -= size) groups.push(omissions.slice(Math.max(0, end - size), end))
  return groups
}

function distinct(forms: readonly Omission[][]): Omission[][] {
  const byContent = new Map(forms.map((form) => [JSON.stringify(form), form]))
  return [...byContent.values()].filter((form) => form.length > 0)
}

const only = (possible: readonly Omission[], wanted: Change): Omission[] =>
  possible.filter(({ change }) => change === wanted)

/** What is tried after a first refusal. A prompt is withheld only if the request still fails with it. */
export function plainForms(possible: readonly Omission[], mayBeTransient = false): Omission[][] {
  const withheld = only(possible, 'withheld')
  const lighter = possible.filter(({ change }) => change !== 'withheld')
  const unchanged = mayBeTransient && lighter.length === 0 && withheld.length > 0 ? [[]] : []
  return [...unchanged, ...distinct([lighter, ...groupsOf(withheld), withheld, [...possible]])]
}

/**
 * What is tried after the second refusal in a row, from the smallest change to the largest. The first that works becomes permanent.
 * The list begins with no change at all, so that an error which only came and went twice costs nothing.
 */
export function smallestFirst(possible: readonly Omission[]): Omission[][] {
  const byChange = CHANGES.flatMap((change) => {
    const all = only(possible, change)
    // A provider forgets or rejects its references together, and the text of those answers is still sent.
    return change === 'unsigned' ? [all] : [...groupsOf(all), all]
  })
  return possible.length === 0 ? [] : [[], ...distinct([...byChange, ...plainForms(possible)])]
}
