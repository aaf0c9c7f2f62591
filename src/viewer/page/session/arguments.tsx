import type { VNode } from 'preact'
import { Verbatim } from '../parts/text.tsx'

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]/g

/** The fields of a JSON object, cut out of its text. Parsing them would round long numbers, and drop a repeated key. */
function fieldsIn(text: string): [name: string, value: string][] {
  const fields: [string, string][] = []
  const decoded = (raw: string): string => (raw.startsWith('"') ? String(JSON.parse(raw)) : raw)
  let [depth, start, name] = [0, 0, undefined as string | undefined]
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && ':,}'.includes(token)) {
      const piece = decoded(text.slice(start, index).trim())
      if (name !== undefined) fields.push([name, piece])
      name = token === ':' ? piece : undefined
      start = index + 1
    }
    if ('{['.includes(token) && depth++ === 0) start = index + 1
    if ('}]'.includes(token)) depth--
  }
  return fields
}

function isJsonObject(text: string): boolean {
  try {
    return text.trimStart().startsWith('{') && JSON.parse(text) !== undefined
  } catch {
    // A model's arguments need not be JSON.
    return false
  }
}

/** One field to a block, so that a script or a file in an argument reads as it would in an editor. */
export function Arguments({ text }: { text: string }): VNode {
  const fields = isJsonObject(text) ? fieldsIn(text) : []
  if (fields.length === 0) return <Verbatim text={text} />
  return (
    <dl class="arguments">
      {fields.map(([name, value]) => (
        <>
          <dt>{name}</dt>
          <dd>
            <Verbatim text={value} />
          </dd>
        </>
      ))}
    </dl>
  )
}
