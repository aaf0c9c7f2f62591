import { fstatSync, writeSync } from 'node:fs'
import { codeOf, withoutPasswords } from '../events/errors.ts'
import { inert } from '../events/escapes.ts'
import { toJson } from '../events/lines.ts'
import { withStoreNamed } from '../projections/wording.ts'

const BUFFER_CHARACTERS = 64 * 1024
const isTerminal = fstatSync(1).isCharacterDevice() && process.stdout.isTTY
let buffered = ''

/** The reader of our output, such as `head`, has had enough. */
export class OutputClosed extends Error {}

/** Waits for a slow pipe, which `process.stdout` would instead buffer for without limit. */
function writeBlocking(bytes: Buffer): void {
  for (let offset = 0; offset < bytes.length;) {
    try {
      offset += writeSync(1, bytes, offset)
    } catch (error) {
      if (codeOf(error) === 'EPIPE' || codeOf(error) === 'ECONNRESET') throw new OutputClosed()
      if (codeOf(error) !== 'EAGAIN') throw error
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1)
    }
  }
}

export function flushOutput(): void {
  const text = buffered
  buffered = ''
  if (isTerminal) process.stdout.write(text)
  else writeBlocking(Buffer.from(text))
}

const STYLES = { bold: '1', dim: '2', red: '31', yellow: '33', cyan: '36' }
export type Style = keyof typeof STYLES
const hasColour = isTerminal && process.stdout.hasColors()

/** Every line of data goes through here, so stored text can never drive the terminal. */
export function print(line = '', style?: Style): void {
  buffered += style && hasColour ? `\x1b[${STYLES[style]}m${inert(line)}\x1b[0m\n` : `${inert(line)}\n`
  if (buffered.length >= BUFFER_CHARACTERS) flushOutput()
}

export const printJson = (value: unknown): void => print(toJson(value))

/** Prints one JSON array without holding it, an item to a line. */
export function jsonArrayPrinter(): { add(item: unknown): void; end(): void } {
  let previous = '['
  let count = 0
  return {
    add(item) {
      print(count++ > 0 ? `${previous},` : previous)
      previous = toJson(item)
    },
    end: () => print(count > 0 ? `${previous}\n]` : '[]'),
  }
}

/** For a place where a line break in stored text would pass for a line of ours. */
export const oneLine = (text: string): string => inert(text).replaceAll('\n', '\\n').replaceAll('\t', '\\t')

let store: string | undefined

/** From now on, advice to run another command names this store. */
export function adviseOn(location: string | undefined): void {
  store = location
}

export function tell(message: string): void {
  const text = store === undefined ? message : withStoreNamed(message, store)
  process.stderr.write(`turnlog: ${oneLine(withoutPasswords(text))}\n`)
}

export function formatTime(time: number): string {
  const date = new Date(time)
  if (Number.isNaN(date.getTime())) return String(time)
  const two = (number: number): string => String(number).padStart(2, '0')
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} ${two(date.getHours())}:${two(date.getMinutes())}`
}

const WIDEST_PADDED_CELL = 48

export function printTable(headings: readonly string[], rows: readonly (readonly string[])[]): void {
  const cells = rows.map((row) => row.map(oneLine))
  const widths = headings.map((heading, column) =>
    cells.reduce((width, row) => Math.max(width, Math.min(row[column]!.length, WIDEST_PADDED_CELL)), heading.length),
  )
  const line = (row: readonly string[]): string =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join('  ')
      .trimEnd()
  print(line(headings), 'bold')
  for (const row of cells) print(line(row))
}

/** A line with some spans in bold, which must be in order. */
export function printMarked(line: string, spans: readonly (readonly [start: number, end: number])[]): void {
  let at = 0
  for (const [start, end] of hasColour ? spans : []) {
    if (start < at) continue
    buffered += `${inert(line.slice(at, start))}\x1b[${STYLES.bold};${STYLES.yellow}m${inert(line.slice(start, end))}\x1b[0m`
    at = end
  }
  print(line.slice(at))
}

/** For bytes that must reach a file or a pipe unchanged. A terminal still gets them inert. */
export function printExactly(text: string): void {
  buffered += isTerminal ? inert(text) : text
  if (buffered.length >= BUFFER_CHARACTERS) flushOutput()
}
