import { textOf } from '../events/content.ts'
import { refuse } from '../events/errors.ts'
import type { Message, Usage } from '../events/shapes.ts'
import { toAnswer, toBlocks, type WholeAnswer } from './model-call.ts'

export interface SummaryRequest {
  /** The part to be replaced, fit to send to a provider. It begins with the previous summary, if there is one. */
  readonly messages: Message[]
  /** What the budget leaves for the summary. */
  readonly maxTokens: number
  readonly signal: AbortSignal
}

export type Summarize = (request: SummaryRequest) => string | WholeAnswer | Promise<string | WholeAnswer>

export interface SummaryPlan extends SummaryRequest {
  /** The most that one request may hold. */
  readonly pieceTokens: number
  countTokens(message: Message): number
  /** Gets the usage of all the requests so far, which were paid for even if the summary then fails. */
  onUsage(total: Usage | undefined): void
  /** The message that stands for what a summary covers. */
  messageFor(summary: string): Message
}

function plus(total: Usage | undefined, added: Usage | undefined): Usage | undefined {
  if (!total || !added) return total ?? added
  const sum: Usage = { ...total }
  for (const [key, count] of Object.entries(added) as [keyof Usage, unknown][])
    if (typeof count === 'number') sum[key] = (sum[key] ?? 0) + count
  return sum
}

/** Each message with the results that follow it. */
function exchangesOf(messages: readonly Message[]): Message[][] {
  const exchanges: Message[][] = []
  for (const message of messages)
    if (message.source.kind !== 'tool' || !exchanges.at(-1)?.push(message)) exchanges.push([message])
  return exchanges
}

/** Summarises in pieces that fit. Each piece after the first begins with the summary of those before it. */
export async function summarizeInPieces(
  summarize: Summarize,
  { messages, pieceTokens, countTokens, messageFor, onUsage, maxTokens, signal }: SummaryPlan,
): Promise<string> {
  let piece: Message[] = []
  let tokens = 0
  let usage: Usage | undefined
  async function summarizePiece(): Promise<string> {
    signal.throwIfAborted()
    const answer = toAnswer((await summarize({ messages: piece, maxTokens, signal })) ?? '')
    onUsage((usage = plus(usage, answer.usage)))
    const text = textOf({ content: toBlocks(answer.content) })
    if (!text.trim()) refuse('the summary is empty')
    if (answer.finishReason === 'max-tokens') refuse('the summary was cut short')
    return text
  }
  for (const exchange of exchangesOf(messages)) {
    const added = exchange.reduce((sum, message) => sum + countTokens(message), 0)
    if (piece.length > 0 && tokens + added > pieceTokens) {
      piece = [messageFor(await summarizePiece())]
      tokens = countTokens(piece[0]!)
    }
    piece.push(...exchange)
    tokens += added
  }
  return summarizePiece()
}
