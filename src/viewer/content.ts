import { type Part, partsOf } from '../projections/parts.ts'
import type { Content } from './api.ts'

/** What a page of messages carries of each. */
const PREVIEW_CHARACTERS = 20_000
/** So that a message of very many short blocks is cut too. */
const CHARACTERS_A_PART = 100

export function contentOf(message: unknown, { isWhole = false } = {}): Content {
  const parts: Part[] = []
  let room = isWhole ? Infinity : PREVIEW_CHARACTERS * 2
  let omitted = 0
  for (const part of partsOf(message)) {
    const text = part.kind === 'file' ? '' : part.text
    // Long reasoning must not crowd out the answer after it.
    const shown = text.slice(0, Math.max(0, isWhole ? room : Math.min(room, PREVIEW_CHARACTERS)))
    // Every call is kept, because its result is shown with it.
    if (room > 0 || part.kind === 'call') parts.push(part.kind === 'file' ? part : { ...part, text: shown })
    omitted += room > 0 ? text.length - shown.length : text.length || 1
    room -= shown.length + CHARACTERS_A_PART
  }
  return { parts, omitted }
}
