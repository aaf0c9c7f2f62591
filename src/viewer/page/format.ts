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

export function duration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`
  if (milliseconds < 120_000) return `${(milliseconds / 1000).toFixed(1)} s`
  return milliseconds < 7_200_000
    ? `${Math.round(milliseconds / 60_000)} min`
    : `${count(Math.round(milliseconds / 360_000) / 10)} h`
}

export const firstLine = (text: string): string => text.slice(0, 400).trim().replace(/\s+/g, ' ')

export const sentence = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1)
