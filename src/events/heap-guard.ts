// Parsing JSON that does not fit in the heap ends the process, so the need is estimated first.
import { getHeapStatistics, setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { SessionTooLargeError } from './errors.ts'

const MIB = 1024 * 1024
/** A list of empty objects is the costliest JSON for its length. */
const MOST_BYTES_PER_CHARACTER = 32
const USABLE_SHARE = 0.85
const [QUOTE, BACKSLASH, COMMA, COLON, BRACE, BRACKET] = [0x22, 0x5c, 0x2c, 0x3a, 0x7b, 0x5b]

let uncheckedCharacters = 0

/** About how many bytes of heap the parsed value takes. */
export function heapCostOf(json: string): number {
  let bytes = json.length * 2
  let isInString = false
  for (let index = 0; index < json.length; index++) {
    const code = json.charCodeAt(index)
    if (code === QUOTE) isInString = !isInString
    else if (isInString) index += Number(code === BACKSLASH)
    else if (code === BRACE || code === BRACKET || code === COLON) bytes += 56
    else if (code === COMMA) bytes += 16
  }
  return bytes
}

/** The limit that V8 reports includes the young generation, which cannot hold data that stays. */
function usableHeap(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ')
  const given = [...flags.matchAll(/--max[-_]old[-_]space[-_]size[= ](\d+)/g)].at(-1)?.[1]
  return (given ? Number(given) * MIB : getHeapStatistics().heap_size_limit) * USABLE_SHARE
}

const freeHeap = (): number => usableHeap() - getHeapStatistics().used_heap_size

function collectGarbage(): void {
  setFlagsFromString('--expose-gc')
  runInNewContext('gc()')
}

/** Throws `SessionTooLargeError` unless the heap can take this many more bytes. */
export function checkHeapHolds(bytes: number): void {
  if (bytes < freeHeap()) return
  if (bytes < usableHeap()) collectGarbage()
  if (bytes < freeHeap()) return
  const [needed, free] = [bytes, Math.max(0, freeHeap())].map((each) => Math.ceil(each / MIB))
  throw new SessionTooLargeError(
    `its events need another ${needed} MiB of memory, and this process has ${free} MiB left; raise --max-old-space-size`,
  )
}

/** `JSON.parse` for stored text. It looks at the heap once for each megabyte. */
export function parseWithinHeap(json: string): unknown {
  if ((uncheckedCharacters += json.length) >= MIB) {
    uncheckedCharacters = 0
    if (json.length * MOST_BYTES_PER_CHARACTER > freeHeap()) checkHeapHolds(heapCostOf(json))
  }
  return JSON.parse(json)
}
