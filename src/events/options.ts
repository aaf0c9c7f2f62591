import { quote } from './errors.ts'

/** A misspelt option must not be ignored where that would lose or delete something. */
export function checkOptions(call: string, options: object, known: readonly string[]): void {
  const unknown = Object.entries(options).find(([key, value]) => value !== undefined && !known.includes(key))
  if (unknown) throw new TypeError(`${call} has no option ${quote(unknown[0])}; its options are ${known.join(', ')}`)
}
