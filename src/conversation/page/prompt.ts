import { blocksOf } from '../../events/content.ts'
import { fieldsOf } from '../../events/json.ts'
import type { ChatMessage } from '../message.ts'
import { filePartOf } from './derived-chunks.ts'
import type { UiMessage, UiPart } from './protocol.ts'

/** A stored prompt as the page sent it. Its files are only named, as `filePartOf` names them. */
export function promptMessage({ id, entries, extras }: ChatMessage): UiMessage {
  const { metadata, parts, fields } = fieldsOf(extras)
  const derived = (): UiPart[] =>
    blocksOf(entries[0]!.event.data).flatMap((block) =>
      block.type === 'text' ? { type: 'text', text: block.text } : (filePartOf(block) ?? []),
    )
  return {
    ...fieldsOf(fields),
    id,
    role: 'user',
    ...(metadata !== undefined && { metadata }),
    parts: Array.isArray(parts) ? parts : derived(),
  }
}
