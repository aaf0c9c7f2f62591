// Reads a file of other programs' chats: one JSON document, or JSON Lines.
import { createReadStream } from 'node:fs'
import { readFile, stat } from 'node:fs/promises'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { codeOf } from '../events/errors.ts'
import { fieldsOf, jsonIn } from '../events/json.ts'

const LARGEST_DOCUMENT = 256 * 1024 * 1024

export interface ChatFile {
  /** A line that is not JSON is an error in the place of its chat. */
  readonly chats: AsyncIterable<unknown> | readonly unknown[]
  /** Where the chat with this position is, for a person to find it. */
  placeOf(position: number): string
}

/** A log begins with its header, or if that was lost, with an event. */
export async function isChatFile(path: string): Promise<boolean> {
  const start = new TextDecoder().decode(await buffer(createReadStream(path, { end: 4095 })))
  if (!/^\s*[[{]/.test(start)) return start.includes('"role"') && !start.includes('"seq"')
  return !/^\s*\{\s*"type"\s*:\s*"(session"|[^"]*"\s*,\s*"seq)/.test(start)
}

const notUtf8 = (path: string, error: unknown): unknown =>
  codeOf(error) === 'ERR_ENCODING_INVALID_ENCODED_DATA'
    ? new Error(`${path} is not UTF-8 text; save it as that`)
    : error

async function* linesOf(path: string): AsyncGenerator<{ text: string; number: number }> {
  const decoded = Readable.toWeb(createReadStream(path)).pipeThrough(new TextDecoderStream('utf-8', { fatal: true }))
  let number = 0
  try {
    for await (const text of createInterface({ input: Readable.from(decoded), crlfDelay: Infinity })) {
      number++
      if (text.trim()) yield { text, number }
    }
  } catch (error) {
    throw notUtf8(path, error)
  }
}

function jsonLines(path: string): ChatFile {
  /** For each position after which blank lines were passed over, how many there have been. */
  const blanks: [position: number, count: number][] = [[0, 0]]
  async function* chats(position = 0): AsyncGenerator<unknown> {
    for await (const { text, number } of linesOf(path)) {
      if (number - ++position !== blanks.at(-1)![1]) blanks.push([position, number - position])
      const chat = jsonIn(text)
      yield chat === undefined ? new Error('it is not valid JSON') : chat
    }
  }
  return {
    chats: chats(),
    placeOf: (position) => `line ${position + blanks.findLast(([from]) => from <= position)![1]}`,
  }
}

export async function readChatFile(path: string): Promise<ChatFile> {
  const first: unknown[] = []
  for await (const { text } of linesOf(path)) if (first.push(jsonIn(text)) === 2) break
  const hasWholeLines = first.length === 2 && first[0] !== undefined
  if (hasWholeLines) return jsonLines(path)
  const isLarge = (await stat(path)).size > LARGEST_DOCUMENT
  const text = isLarge
    ? ''
    : await readFile(path)
        .then((bytes) => new TextDecoder('utf-8', { fatal: true }).decode(bytes))
        .catch((error: unknown) => Promise.reject(notUtf8(path, error)))
  const document = jsonIn(text)
  const isChat = (value: unknown): boolean => Array.isArray(value) || fieldsOf(value).messages !== undefined
  // Only its first line is bad.
  if (document === undefined && isChat(first[1])) return jsonLines(path)
  if (isLarge) throw new Error(`${path} is one JSON document of over 256 MiB; write it as JSON Lines, a chat to a line`)
  if (document === undefined)
    throw new Error(`${path} is neither valid JSON nor JSON Lines; it may have been cut short`)
  const isList = Array.isArray(document) && document.some(isChat)
  return { chats: isList ? document : [document], placeOf: (position) => (isList ? `chat ${position}` : path) }
}
