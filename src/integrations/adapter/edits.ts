import { isDeepStrictEqual } from 'node:util'
import { isSummary } from '../../conversation/reasons.ts'
import { fieldsOf } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import { type Change, wholeTextOf } from '../../recorder/notices.ts'
import type { EditContext } from '../../recorder/step.ts'

const isPlain = (value: unknown): value is object =>
  Array.isArray(value) ||
  (typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype)

/** An application's copy of a message may have lost the keys that had no value. */
function isSame(a: unknown, b: unknown): boolean {
  if (a === b || !isPlain(a) || !isPlain(b)) return isDeepStrictEqual(a, b)
  const [first, second] = [fieldsOf({ ...a }), fieldsOf({ ...b })]
  return Object.keys({ ...first, ...second }).every((key) => isSame(first[key], second[key]))
}

/** For each of the given items in turn: the place of the message that it begins, or the item itself if it is the application's. */
function* aligned<Item>(
  rendered: readonly (readonly Item[])[],
  given: readonly Item[],
): Generator<number | { item: Item; place: number }> {
  let next = 0
  for (let place = 0; ;) {
    // A message of which the framework is sent nothing cannot have been removed.
    while (rendered[next]?.length === 0) yield next++
    if (place >= given.length) return
    const standsHere = (items: readonly Item[], index: number): boolean =>
      index >= next && items.length > 0 && items.every((item, offset) => isSame(item, given[place + offset]))
    const found = standsHere(rendered[next] ?? [], next) ? next : rendered.findIndex(standsHere)
    if (found < 0) yield { item: given[place]!, place: place++ }
    else {
      yield found
      place += rendered[found]!.length
      next = found + 1
    }
  }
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
  for (const each of aligned(rendered, given))
    logged.push(
      typeof each === 'number' ? messages[each]! : { id: `edited-${each.place}`, ...(await convert(each.item)) },
    )
  return logged
}

/**
 * An application's change to one request, for the later requests of the same call. It is kept by the ids of the messages
 * that it touched, and not as a list, so that a summary or a notice still reaches those requests.
 */
export class CarriedEdit<Item> {
  /** What stands in the place of a message, which is nothing if the message was removed. */
  readonly #replaced = new Map<string, { readonly items: readonly Item[]; readonly of: readonly Message[] }>()
  /** What was added after a message, or at the start. */
  readonly #added = new Map<string | undefined, readonly Item[]>()

  constructor(messages: readonly Message[], rendered: readonly (readonly Item[])[], given: readonly Item[]) {
    let [next, own] = [0, [] as Item[]]
    for (const each of [...aligned(rendered, given), messages.length]) {
      if (typeof each !== 'number') own.push(each.item)
      else {
        const removed = messages.slice(next, each)
        const isOneForOne = removed.length === own.length
        for (const [index, message] of removed.entries()) {
          const together = { items: index === removed.length - 1 ? own : [], of: removed }
          this.#replaced.set(message.id, isOneForOne ? { items: [own[index]!], of: [message] } : together)
        }
        if (removed.length === 0 && own.length > 0) this.#added.set(messages[next - 1]?.id, own)
        ;[next, own] = [each + 1, []]
      }
    }
  }

  /** `change` makes the changes of a plain form to one of the application's own items. */
  async applyTo(
    messages: readonly Message[],
    rendered: readonly (readonly Item[])[],
    plain: {
      readonly changes: EditContext['changes']
      change(item: Item, changes: readonly Change[]): Promise<Item[]>
    },
  ): Promise<Item[]> {
    const itemsFor = async (message: Message, index: number): Promise<readonly Item[]> => {
      const { items, of = [] } = this.#replaced.get(message.id) ?? {}
      if (!items) return rendered[index]!
      const changes = [...new Set(of.flatMap(({ id }) => plain.changes?.get(id) ?? []))]
      if (changes.length > 0) return (await Promise.all(items.map((item) => plain.change(item, changes)))).flat()
      // If compaction has shortened this result since, the log now has the application's version of it, shortened.
      const wasCut =
        of.length === 1 &&
        items.length > 0 &&
        message.source.kind === 'tool' &&
        wholeTextOf(message) !== wholeTextOf(of[0]!)
      return wasCut ? rendered[index]! : items
    }
    const ids = new Set<string | undefined>([undefined, ...messages.map(({ id }) => id)])
    // What was added after a message that has been summarised since then follows the summary.
    const orphans = [...this.#added].flatMap(([id, items]) => (ids.has(id) ? [] : items))
    const lastSummary = messages.findLastIndex(isSummary)
    const all = [...(this.#added.get(undefined) ?? [])]
    for (const [index, message] of messages.entries())
      all.push(
        ...(await itemsFor(message, index)),
        ...(this.#added.get(message.id) ?? []),
        ...(index === lastSummary ? orphans : []),
      )
    return all
  }
}
