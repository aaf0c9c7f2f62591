import { quote, refuse } from '../events/errors.ts'
import { isObject, isPlainText } from '../events/json.ts'

/** A value for each label to set, or `null` for one to remove. */
export type LabelChanges = Readonly<Record<string, string | null>>

export const MOST_LABELS = 32
const LONGEST_KEY = 64
const LONGEST_VALUE = 256

/** A checked copy. */
export function labelChangesOf(given: unknown, fail: (reason: string) => never = refuse): LabelChanges {
  if (!isObject(given)) fail(`labels must be an object of strings, not ${quote(given)}`)
  const entries = Object.entries(given).filter(([, value]) => value !== undefined)
  const isText = (text: unknown, longest: number): boolean =>
    typeof text === 'string' && text.length <= longest && isPlainText(text)
  if (entries.length > MOST_LABELS * 2) fail(`a session can have at most ${MOST_LABELS} labels`)
  for (const [key, value] of entries) {
    if (key === '' || !isText(key, LONGEST_KEY))
      fail(`a label's key must be text of 1 to ${LONGEST_KEY} characters, not ${quote(key)}`)
    if (value !== null && !isText(value, LONGEST_VALUE))
      fail(`label ${quote(key)} must be null or a string of at most ${LONGEST_VALUE} characters, not ${quote(value)}`)
  }
  return Object.fromEntries(entries) as LabelChanges
}
