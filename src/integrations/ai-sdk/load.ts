import type { UIMessage, UIMessageChunk } from 'ai'
import { SessionNotFoundError } from '../../contract/errors.ts'
import { blocksOf } from '../../events/content.ts'
import type { Envelope } from '../../events/event.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import { isPackedRow } from '../../events/packed-rows.ts'
import type { Turnlog } from '../../open.ts'
import { checkPageOptions, pageOf, type PageOptions, type Placed, turnsFor } from '../../projections/paging.ts'
import { readTail, type Tail } from '../../store/tails.ts'
import { Files } from './files.ts'
import { keptPart } from './from-blocks.ts'
import { answerId, isPrompt, UiChunker, uiFile } from './ui-chunks.ts'
import { partsOf } from './ui-parts.ts'
import { APPROVALS } from './waiting.ts'

export interface StoredChat {
  /** Oldest first. */
  readonly messages: UIMessage[]
  /** Present if there are older messages. Give it to `load` to get them. */
  readonly before?: number
  /** Present while an answer is being written. That answer is not in `messages`: give this to `reconnect`. */
  readonly resumeFrom?: number
}

/** The events of one message. An answer has everything between two prompts. */
type Said = { readonly prompt: Envelope } | { readonly from: number; readonly events: Envelope[] }

const TYPES = new Set(['turn/start', 'turn/end', 'user/message', 'assistant/message', 'tool/result', APPROVALS])

const isInAnswer = ({ type, surfaceOp }: Envelope): boolean =>
  type === APPROVALS || (surfaceOp === 'append' && (type === 'assistant/message' || type === 'tool/result'))

const SHOWN = new Set<unknown>(['text', 'reasoning', 'tool-call', 'source', 'file'])

const hasSomethingToShow = ({ type, data }: Envelope): boolean =>
  type === 'assistant/message' &&
  blocksOf(fieldsOf(data).message).some((block) => SHOWN.has((keptPart(block) ?? block).type))

/** An answer whose prompt is older than the tail is left out, because its start has not been read. */
function messagesIn({ from, records, isRunning }: Tail): { placed: Placed<Said>[]; resumeFrom?: number } {
  const placed: Placed<Said>[] = []
  let answer = from === 0 ? { from, events: [] as Envelope[] } : undefined
  const endAnswer = (): void => {
    if (answer?.events.some(hasSomethingToShow)) placed.push([answer, answer.from])
  }
  for (const record of records) {
    if (isPackedRow(record)) continue
    if (isInAnswer(record)) answer?.events.push(record)
    else if (isPrompt(record)) {
      endAnswer()
      placed.push([{ prompt: record }, record.seq])
      answer = { from: record.seq + 1, events: [] }
    }
  }
  if (isRunning) return { placed, resumeFrom: answer?.from }
  endAnswer()
  return { placed }
}

async function messageOf(said: Said, files: Files): Promise<UIMessage> {
  if ('prompt' in said) {
    const { data } = said.prompt
    const parts: (Fields | undefined)[] = []
    for (const block of blocksOf(data))
      parts.push(
        block.type === 'text' ? { type: 'text', text: block.text } : await uiFile(keptPart(block) ?? {}, files),
      )
    return { id: fieldsOf(data).id, role: 'user', parts: parts.filter(Boolean) } as UIMessage
  }
  const chunker = new UiChunker(files)
  const chunks: UIMessageChunk[] = []
  for (const event of said.events) chunks.push(...(await chunker.chunksOf(event)))
  return { id: answerId(said.from), role: 'assistant', parts: partsOf(chunks) }
}

/** Everything that was said, compacted or not, or one page of it. A session that does not exist yet has no messages. */
export async function loadChat(log: Turnlog, id: string, options: PageOptions = {}): Promise<StoredChat> {
  checkPageOptions(options)
  const { limit, before } = options
  const files = new Files({ get: (ref) => log.blobs.get(ref) })
  for (let turns = turnsFor(limit); ; turns *= 2) {
    const tail = await readTail(log.sessions.core, id, { before, turns, skipChunks: true, types: TYPES }).catch(
      (error: unknown) => (error instanceof SessionNotFoundError ? undefined : Promise.reject(error)),
    )
    if (!tail) return { messages: [] }
    const { placed, resumeFrom } = messagesIn(tail)
    const page = pageOf(placed, limit, tail.from === 0)
    if (!page) continue
    return {
      messages: await Promise.all(page.items.map((said) => messageOf(said, files))),
      ...(page.before !== undefined && { before: page.before }),
      ...(resumeFrom !== undefined && before === undefined && { resumeFrom }),
    }
  }
}
