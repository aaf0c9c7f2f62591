// A page's stored chunks refer to the model's text by position, and erasing moves positions. So the text is put into
// the chunks before anything is erased, and a reference is kept afterwards only if it still gives the right text.
import { isDeepStrictEqual } from 'node:util'
import { isReference, resolveReference } from '../../conversation/page/references.ts'
import { StepOutputs } from '../../conversation/step-outputs.ts'
import { asJson, fieldsOf, itemsOf } from '../../events/json.ts'
import { UI_EVENT } from '../../events/vocabulary.ts'
import { mapItems } from './content.ts'
import { mapPayloads, type Records } from './records.ts'

export function withReferencesResolved(records: Records, source = records): Records {
  const output = new StepOutputs()
  for (const record of source) output.add(record)
  let turn: unknown
  return mapPayloads(records, ({ type, data }) => {
    if (type === 'turn/start') turn = fieldsOf(data).turn
    const stored = type === UI_EVENT ? itemsOf(fieldsOf(data).chunks) : []
    const chunks = mapItems(stored, (item) => {
      const chunk = { ...fieldsOf(item), type: String(fieldsOf(item).type) }
      return (isReference(chunk) && resolveReference(chunk, output, turn)) || item
    })
    return chunks === stored ? data : { ...fieldsOf(data), chunks }
  })
}

/** `stored` is the log as it was, and `erased` is what erasing made of it with its references resolved. */
export function withSoundReferences(stored: Records, erased: Records): Records {
  const reread = withReferencesResolved(stored, erased)
  return mapItems(erased, (record, index) =>
    record.type === UI_EVENT && isDeepStrictEqual(asJson(reread[index]), asJson(record)) ? stored[index]! : record,
  )
}
