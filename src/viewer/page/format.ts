const WHOLE = new Intl.NumberFormat('en')
const SHORT = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'short' })
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium' })

export const count = (number: number): string => WHOLE.format(number)
export const roughly = (number: number): string => SHORT.format(number)
export const counted = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? '' : 's'}`

/** A log may hold any integer as a time. */
const formatted = (format: Intl.DateTimeFormat) => (time: number) =>
  Number.isNaN(new Date(time).getTime()) ? String(time) : format.format(time)

export const dayAndTime = formatted(DAY_AND_TIME)
export const clock = formatted(CLOCK)

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
] as const

export function duration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`
  const [unit, size] = UNITS.find(([, each]) => milliseconds >= 2 * each) ?? ['s', 1000]
  const amount = milliseconds / size
  return `${amount < 100 ? amount.toFixed(1) : roughly(amount)} ${unit}`
}

export const firstLine = (text: string): string => text.slice(0, 400).trim().replace(/\s+/g, ' ')

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1)
