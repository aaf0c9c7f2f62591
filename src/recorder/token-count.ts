// Counts a request's tokens from what the provider last reported, and estimates only what was added since.
import { blocksOf } from '../events/content.ts'
import type { SessionEventMap } from '../events/event.ts'
import type { Message, RequestHeader } from '../events/shapes.ts'
import { messageIn, type SurfaceNode } from '../session/surface.ts'
import { isAttachment } from './notices.ts'

/** About what providers count for a large image. A file's size is not in its message. */
const FILE_TOKENS = 1600
/** Some proxies and most mocks report a small constant. A report is ignored if it is below this, and a small share of the estimate. */
const LEAST_REPORT = 200
const LEAST_SCALE = 0.2
/** No text takes more than a token for each byte. A higher scale comes from what the provider adds to a request. */
const MOST_DENSITY = 4

export const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0)

const tokensOfJson = (value: unknown): number => Math.ceil(Buffer.byteLength(JSON.stringify(value)) / 4)

export const fileTokensIn = (message: Message): number =>
  blocksOf(message)
    .flatMap((block) => (block.type === 'tool-result' ? blocksOf(block) : [block]))
    .filter(isAttachment).length * FILE_TOKENS

const estimate = (message: Message): number => tokensOfJson(message.content) + fileTokensIn(message)

/** The instructions and the tools, which a provider counts as input and a budget leaves out. */
export const headerTokens = ({ system = '', tools = [] }: Partial<RequestHeader> = {}): number =>
  tokensOfJson([system, tools])

export interface TokenCount {
  /** For each node. */
  readonly tokens: readonly number[]
  /** Counts a message that the provider has not counted, as if its text were like that of the others. */
  countMessage(message: Message): number
}

/** A provider that runs tools itself reports the input of all its inner requests together. */
const isPlainAnswer = (node: SurfaceNode): boolean =>
  blocksOf(messageIn(node)).every(({ type }) => type === 'text' || type === 'reasoning' || type === 'tool-call')

/** The latest answer's input tokens, unless a message before that answer has been replaced since. */
function lastReport(nodes: readonly SurfaceNode[]): { place: number; tokens: number } | undefined {
  const usageOf = ({ type, data }: SurfaceNode): SessionEventMap['assistant/message']['usage'] =>
    type === 'assistant/message' ? (data as SessionEventMap['assistant/message']).usage : undefined
  const place = nodes.findLastIndex((node) => usageOf(node) && isPlainAnswer(node))
  const answer = nodes[place]
  if (!answer || nodes.slice(0, place).some(({ seq }) => seq > answer.seq)) return undefined
  const { inputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 } = usageOf(answer)!
  return { place, tokens: inputTokens + cacheReadTokens + cacheWriteTokens }
}

/** An application's own `countTokens` is used alone, because it may count in a unit of its own. */
export function countNodes(
  nodes: readonly SurfaceNode[],
  header: RequestHeader | undefined,
  countTokens?: (message: Message) => number,
): TokenCount {
  const count = countTokens ?? estimate
  const estimates = nodes.map((node) => count(messageIn(node)))
  const report = countTokens ? undefined : lastReport(nodes)
  const scale = report ? (report.tokens - headerTokens(header)) / sum(estimates.slice(0, report.place)) : 0
  if (!report || !(scale > 0 && Number.isFinite(scale)) || (scale < LEAST_SCALE && report.tokens < LEAST_REPORT))
    return { tokens: estimates, countMessage: count }
  const density = Math.min(Math.max(scale, 1), MOST_DENSITY)
  return {
    tokens: estimates.map((tokens, index) => (index < report.place ? Math.round(tokens * scale) : tokens)),
    countMessage: (message) => Math.ceil(count(message) * density),
  }
}
