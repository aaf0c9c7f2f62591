import { isDeepStrictEqual } from 'node:util'
import type { UIMessage } from 'ai'
import { blocksOf } from '../events/content.ts'
import { asJson, type Fields, fieldsOf, type JsonValue } from '../events/json.ts'
import { ERASED } from '../maintenance/erase/secret.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { fileAt } from './stored-file.ts'
import type { Prompt } from '../integrations/ai-sdk/ui/conversation.ts'
import { uiFile } from '../conversation/page/derived-chunks.ts'
import { withLoadedFile, withStoredFile } from './ui-files.ts'

type Part = UIMessage['parts'][number]

async function partsIn(message: unknown, blobs: Pick<SessionFiles, 'get'>): Promise<Part[]> {
  const parts: (Fields | undefined)[] = []
  for (const block of blocksOf(message))
    parts.push(block.type === 'text' ? { type: 'text', text: block.text } : await uiFile(block, blobs))
  return parts.filter(Boolean) as Part[]
}

/** A stored prompt as the page sent it. */
export async function promptMessage(
  { id, event, extras }: Prompt,
  blobs: Pick<SessionFiles, 'get'>,
): Promise<UIMessage> {
  const { metadata, parts, fields } = fieldsOf(extras)
  return {
    ...fieldsOf(fields),
    id,
    role: 'user',
    ...(metadata !== undefined && { metadata }),
    parts: Array.isArray(parts)
      ? await Promise.all(parts.map((part: Part) => withLoadedFile(part, blobs)))
      : await partsIn(event.data, blobs),
  }
}

/** Whether the message that is stored for the model gives this part back exactly. */
function isDerivable(part: Part): boolean {
  if (part.type === 'text') return isDeepStrictEqual(part, { type: 'text', text: part.text }) && part.text !== ''
  if (part.type !== 'file') return false
  const { type, mediaType, url, filename } = part
  const isPlainUrl = url.startsWith('data:')
    ? url.startsWith(`data:${mediaType};base64,`)
    : URL.canParse(url) && new URL(url).href === url
  return isPlainUrl && isDeepStrictEqual(part, asJson({ type, mediaType, url, filename }))
}

/** What must be stored beside a prompt's message to give the page's own back, if anything. */
export async function extrasOf({ metadata, parts }: UIMessage, files: SessionFiles): Promise<JsonValue | undefined> {
  const stored = parts.every(isDerivable)
    ? undefined
    : await Promise.all(parts.map((part) => withStoredFile(part, files)))
  return metadata === undefined && !stored ? undefined : ({ metadata, parts: stored } as JsonValue)
}

/** Whether two versions of a prompt say the same to the model. */
export function saysTheSame(first: UIMessage, second: UIMessage): boolean {
  const contentOf = ({ parts }: UIMessage): unknown[] =>
    parts.map((part) => (part.type === 'text' ? part.text : part.type === 'file' ? part.url : part))
  return isDeepStrictEqual(contentOf(first), contentOf(second))
}

/** Whether a part of it, or a text file in it, has the marker of an erasure. */
export const hasErasedText = ({ parts }: UIMessage): boolean =>
  parts.some((part) => (part.type === 'file' ? fileAt(part.url, '')?.bytes : JSON.stringify(part))?.includes(ERASED))
