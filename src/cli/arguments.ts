import { InvalidArgumentError } from 'commander'

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Give a whole number.')
  return Number(text)
}

export function portNumber(text: string): number {
  if (wholeNumber(text) > 65_535) throw new InvalidArgumentError('Give a port from 0 to 65535.')
  return Number(text)
}

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 }

/** An age such as `7d`, or an ISO date or time. One with no zone is local, as the times that are printed are. */
export function pointInTime(text: string): number {
  const age = /^(\d+)([smhdw])$/.exec(text)
  if (age) return Date.now() - Number(age[1]) * UNIT_MS[age[2]!]!
  const date = /^\d{4}-\d\d-\d\d(?=$|[T ]\d\d:)/.exec(text)?.[0]
  // `Date.parse` would take the 30th of February for a day in March.
  const isRealDay = date !== undefined && new Date(date).toJSON()?.startsWith(date)
  const time = isRealDay ? Date.parse(text === date ? `${date}T00:00` : text.replace(' ', 'T')) : Number.NaN
  if (Number.isNaN(time))
    throw new InvalidArgumentError('Give an age such as 30m, 12h, 7d or 2w, or a date such as 2027-01-31.')
  return time
}

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value]

export function labelPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf('=')
  if (at < 1) throw new InvalidArgumentError('Give a label as key=value.')
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) }
}
