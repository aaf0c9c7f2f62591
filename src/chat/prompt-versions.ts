// Compares a posted prompt with the stored one that has its id.
import { isDeepStrictEqual } from 'node:util'
import { versionsOf } from '../conversation/message-tree.ts'
import type { ChatMessage } from '../conversation/message.ts'
import { promptMessage } from '../conversation/page/prompt.ts'
import type { UiMessage, UiPart } from '../conversation/page/protocol.ts'
import { fileAt } from '../formats/stored-file.ts'
import { withMessageFiles } from '../formats/ui-files.ts'
import { ERASED } from '../maintenance/erase/secret.ts'
import type { ChatAddress } from './address.ts'

/** `erased` means that they differ only where text has been erased from the stored one. */
export type Likeness = 'same' | 'erased' | 'different'

const contentOf = ({ parts }: UiMessage): unknown[] =>
  parts.map((part) => (part.type === 'text' ? part.text : part.type === 'file' ? part.url : part))

const textOfPart = (part: UiPart): string =>
  part.type === 'text' ? String(part.text) : (fileAt(part.url, '')?.bytes?.toString() ?? JSON.stringify(part))

/** Whether a text is the stored one with something else in the place of each marker. */
function fillsMarkers(text: string, stored: string): boolean {
  const [first = '', ...others] = stored.split(ERASED)
  const last = others.pop()
  if (last === undefined || text.includes(ERASED) || !text.startsWith(first) || !text.endsWith(last)) return false
  let end = first.length
  return others.every((piece) => {
    const start = text.indexOf(piece, end)
    end = start + piece.length
    return start >= 0
  })
}

export const storedPrompt = (chat: ChatAddress, message: ChatMessage): Promise<UiMessage> =>
  withMessageFiles(promptMessage(message), chat.files)

export async function likenessOf(chat: ChatAddress, posted: UiMessage, message: ChatMessage): Promise<Likeness> {
  const stored = await storedPrompt(chat, message)
  if (isDeepStrictEqual(contentOf(posted), contentOf(stored))) return 'same'
  const [text, storedText] = [posted, stored].map(({ parts }) => parts.map(textOfPart).join('\n'))
  return fillsMarkers(text!, storedText!) ? 'erased' : 'different'
}

/** How the posted prompt compares with each other version of this message. */
export const likenessToOthers = (chat: ChatAddress, posted: UiMessage, message: ChatMessage): Promise<Likeness[]> =>
  Promise.all(versionsOf(message).flatMap((each) => (each === message ? [] : likenessOf(chat, posted, each))))

const hasMarker = ({ parts }: UiMessage): boolean => parts.some((part) => textOfPart(part).includes(ERASED))

/** Nobody knows the erased text any more. Only the marker shows that an edit was made from the prompt as it is now. */
export const lacksMarker = (posted: UiMessage, stored: UiMessage): boolean => hasMarker(stored) && !hasMarker(posted)
