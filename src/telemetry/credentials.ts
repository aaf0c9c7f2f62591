// Masks credentials in well-known shapes. It is a safety net, and no promise that nothing secret is left.
import { type Fields, isObject } from '../events/json.ts'

export const MASK = '[masked]'

type Range = readonly [start: number, end: number]

interface Rule {
  readonly meta: { readonly id: string }
  create(context: unknown, options: unknown): { file?(source: unknown): unknown }
}

/** Shapes that agents meet all the time and secretlint leaves out. Where there is a group, only that is secret. */
const MORE_SHAPES = [
  /\b(?:sk|rk)[-_][\w-]{20,}/dg,
  /\bAIza[\w-]{35}/dg,
  /\beyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,2000}/dg,
  /\b(?:Bearer|Authorization: Basic) ([\w.~+/=-]{16,})/dg,
  /\b[a-z]{2,20}:\/\/[^\s:@/]{0,100}:([^\s@/]{1,200})@/dg,
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\w\s+/=\\:,]|-(?!-)){1,10000}/dg,
]
/** Some rules take time with the square of a text's length, so a long one is searched in overlapping windows. */
const WINDOW = 32 * 1024
const OVERLAP = 12 * 1024
const SHORTEST_CREDENTIAL = 12

/** Resolves to the function that masks one text. */
export async function loadMasker(): Promise<(text: string) => string> {
  const { rules } = (await import('@secretlint/secretlint-rule-preset-recommend')) as unknown as { rules: Rule[] }
  let found: Range[] = []
  // The rules are run directly, because secretlint's engine keeps a profile of every call for the life of the process.
  const context = {
    sharedOptions: {},
    createTranslator: () => () => ({}),
    report: ({ range }: { range: Range }) => found.push(range),
  }
  // One rule lets a comment in the text turn the others off, and here the text is not ours.
  const checks = rules
    .filter(({ meta }) => !meta.id.endsWith('filter-comments'))
    .map((rule) => rule.create(context, { enableIDScanRule: true }))

  const rangesIn = (content: string): Range[] => {
    found = MORE_SHAPES.flatMap((shape) =>
      Array.from(content.matchAll(shape), ({ indices }) => indices![1] ?? indices![0]!),
    )
    for (const check of checks) check.file?.({ content, filePath: '', ext: '' })
    // A rule may point at the start of a credential, so the mask runs on to the end of the word.
    return found.map(([start, end]) => [start, end + /^[\w+/=-]*/.exec(content.slice(end))![0].length])
  }

  return (text) => {
    if (text.length < SHORTEST_CREDENTIAL) return text
    const ranges: Range[] = []
    for (let offset = 0; offset === 0 || offset + OVERLAP < text.length; offset += WINDOW - OVERLAP) {
      for (const [start, end] of rangesIn(text.slice(offset, offset + WINDOW)))
        ranges.push([offset + start, offset + end])
    }
    let masked = ''
    let at = 0
    for (const [start, end] of ranges.sort((a, b) => a[0] - b[0])) {
      if (start >= at) masked += text.slice(at, start) + MASK
      at = Math.max(at, end)
    }
    return masked + text.slice(at)
  }
}

/** A copy of a JSON value with every string masked, keys included. */
export function maskValue(value: unknown, mask: (text: string) => string): unknown {
  if (typeof value === 'string') return mask(value)
  if (Array.isArray(value)) return value.map((item) => maskValue(item, mask))
  return isObject(value)
    ? Object.fromEntries(Object.entries(value as Fields).map(([key, field]) => [mask(key), maskValue(field, mask)]))
    : value
}
