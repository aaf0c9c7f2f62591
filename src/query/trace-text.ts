// Traces as plain text, for a model or a terminal. Ids are quoted, so that one cannot pass for a line of ours.
import { runsOf } from './event-links.ts'
import type { SessionRecord } from './records.ts'
import type { EventTrace, SessionTrace, SessionTree } from './traces.ts'

export function isoTime(time: number): string {
  const date = new Date(time)
  return Number.isNaN(date.getTime()) ? String(time) : date.toISOString()
}

export const describeSession = ({ header }: SessionRecord): string =>
  `${JSON.stringify(header.id)} created ${isoTime(header.createdAt)}${header.origin ? ` (${header.origin})` : ''}`

/** Runs of three or more are written as `4-9`. */
function seqList(seqs: readonly number[]): string {
  const written = ([first, last]: [number, number]): string =>
    first === last ? `${first}` : `${first}${last > first + 1 ? '-' : ', '}${last}`
  return runsOf(seqs).map(written).join(', ') || 'none'
}

const HIDDEN = '(a session out of reach)'

export function sessionTraceText(
  trace: SessionTrace,
  isVisible: (record: SessionRecord) => boolean = () => true,
): string {
  const hidden = trace.ancestors.findIndex((record) => !isVisible(record))
  const ancestors = (hidden < 0 ? trace.ancestors : trace.ancestors.slice(0, hidden)).map(describeSession)
  if (hidden >= 0 || !trace.complete) ancestors.push(HIDDEN)
  const descendants: string[] = []
  const pending: [SessionTree, number][] = trace.descendants.map((tree): [SessionTree, number] => [tree, 0]).reverse()
  for (let next; (next = pending.pop());) {
    const [{ session, descendants: children }, depth] = next
    descendants.push('  '.repeat(Math.min(depth, 20)) + (isVisible(session) ? describeSession(session) : HIDDEN))
    if (isVisible(session)) for (const child of children.toReversed()) pending.push([child, depth + 1])
  }
  const section = (heading: string, lines: string[]): string =>
    `${heading}:${lines.map((line) => `\n  ${line}`).join('') || ' none'}`
  return [
    `Session ${describeSession(trace.target)}`,
    section('Ancestors, nearest first', ancestors),
    section('Descendants', descendants),
  ].join('\n')
}

export function eventTraceText({ target, ...trace }: EventTrace): string {
  return [
    `Event ${target.seq} of session ${JSON.stringify(target.sessionId)}: ${JSON.stringify(target.type)}, ${target.surface}, ${isoTime(target.time)}`,
    `Cites: ${seqList(trace.sourceEventSeqs)}`,
    `Cited by: ${seqList(trace.derivedEventSeqs)}`,
    `Replaces: ${seqList(trace.replacedEventSeqs)}`,
    `Replaced by: ${trace.replacementChain.join(', then ') || 'none'}`,
  ].join('\n')
}
