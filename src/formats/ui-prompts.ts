import { isDeepStrictEqual } from 'node:util'
import type { UiMessage, UiPart } from '../conversation/page/protocol.ts'
import { asJson, type JsonValue } from '../events/json.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { withStoredFile } from './ui-files.ts'

/** Whether the message that is stored for the model gives this part back exactly. */
function isDerivable(part: UiPart): boolean {
  if (part.type === 'text') return isDeepStrictEqual(part, { type: 'text', text: part.text }) && part.text !== ''
  if (part.type !== 'file') return false
  const { type, mediaType, filename } = part
  const url = String(part.url)
  const isPlainUrl = url.startsWith('data:')
    ? url.startsWith(`data:${String(mediaType)};base64,`)
    : URL.canParse(url) && new URL(url).href === url
  return isPlainUrl && isDeepStrictEqual(part, asJson({ type, mediaType, url, filename }))
}

/** What must be stored beside a prompt's message to give the page's own back, if anything. */
export async function extrasOf({ metadata, parts }: UiMessage, files: SessionFiles): Promise<JsonValue | undefined> {
  const stored = parts.every(isDerivable)
    ? undefined
    : await Promise.all(parts.map((part) => withStoredFile(part, files)))
  return metadata === undefined && !stored ? undefined : ({ metadata, parts: stored } as JsonValue)
}
