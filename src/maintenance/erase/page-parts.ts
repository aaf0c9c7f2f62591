// The page's copy of an erased answer or result: the chunks that it was sent, or the parts that were imported.
import { type Fields, fieldsOf, itemsOf, walkJson } from '../../events/json.ts'
import { emptied } from './content.ts'
import type { Erased } from './message-content.ts'

/** Files, sources and the application's own data have nothing that must stay. */
const isDispensable = ({ type }: Fields): boolean =>
  /^(file|reasoning-file|source-.*|data-.*|custom|steering-message)$/.test(String(type))

function holdsErasedFile(part: Fields, { hashes }: Erased): boolean {
  let isFound = false
  walkJson(part, ({ $blob: hash }) => void (isFound ||= hashes.has(String(hash))))
  return isFound
}

/** For a part of an answer of which only one step or one result is erased. */
function withoutPiece(part: Fields, { calls, results, texts }: Erased): unknown {
  const empty = fieldsOf(emptied(part))
  const only = (...keys: string[]): Fields => Object.fromEntries(keys.map((key) => [key, empty[key]]))
  return {
    ...part,
    ...(texts.includes(String(part.text)) && only('text', 'citations')),
    ...(calls.has(part.toolCallId) && only('input', 'rawInput', 'inputSchemaInput', 'approval')),
    ...(results.has(part.toolCallId) && only('output', 'errorText')),
  }
}

/** Takes the payload of a `turnlog/ui` event, whose deltas have been emptied already. */
export function withoutOnPage(data: Fields, erased: Erased, turn: unknown): Fields {
  if (!erased.touchedTurns.has(turn)) return data
  const isWhole = erased.turns.has(turn)
  const without = (parts: unknown): unknown[] | undefined =>
    parts === undefined
      ? undefined
      : itemsOf(parts)
          .map(fieldsOf)
          .filter((part) => !isDispensable(part) || !(isWhole || holdsErasedFile(part, erased)))
          .map((part) => (isWhole ? emptied({ ...part, citations: undefined }) : withoutPiece(part, erased)))
  return {
    ...data,
    chunks: without(data.chunks),
    parts: without(data.parts),
    ...(isWhole && { fields: data.fields && { role: fieldsOf(data.fields).role } }),
  }
}
