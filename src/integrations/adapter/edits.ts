import { isDeepStrictEqual } from 'node:util'
import { fieldsOf } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'

const isPlain = (value: unknown): value is object =>
  Array.isArray(value) ||
  (typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype)

/** An application's copy of a message may have lost the keys that had no value. */
function isSame(a: unknown, b: unknown): boolean {
  if (a === b || !isPlain(a) || !isPlain(b)) return isDeepStrictEqual(a, b)
  const [first, second] = [fieldsOf({ ...a }), fieldsOf({ ...b })]
  return Object.keys({ ...first, ...second }).every((key) => isSame(first[key], second[key]))
}

/**
 * What an application made of a request, as messages for `edit` to return. `rendered` has each message in the framework's
 * own items. A message whose items are still there is kept as the same object, and any other item is converted.
 */
export async function asLogged<Item>(
  messages: readonly Message[],
  rendered: readonly (readonly Item[])[],
  given: readonly Item[],
  convert: (item: Item) => Promise<Omit<Message, 'id'>>,
): Promise<Message[]> {
  const logged: Message[] = []
  let next = 0
  const keepUnseen = (): void => {
    while (rendered[next]?.length === 0) logged.push(messages[next++]!)
  }
  keepUnseen()
  for (let place = 0; place < given.length; keepUnseen()) {
    const standsHere = (items: readonly Item[], index: number): boolean =>
      index >= next && items.length > 0 && items.every((item, offset) => isSame(item, given[place + offset]))
    const found = standsHere(rendered[next] ?? [], next) ? next : rendered.findIndex(standsHere)
    if (found < 0) logged.push({ id: `edited-${place}`, ...(await convert(given[place++]!)) })
    else {
      logged.push(messages[found]!)
      place += rendered[found]!.length
      next = found + 1
    }
  }
  return logged
}
