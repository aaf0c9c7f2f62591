// oxlint-disable no-control-regex
const TERMINAL_ESCAPES = /(?:\x1b\]|\x9d)[^]*?(?:\x07|\x1b\\|$)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[@-_]/g
const INVISIBLE = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]/g

/** The longest start of the text that fits in `bytes` of UTF-8, cut between code points. */
function cutToBytes(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(Math.min(bytes, text.length * 3))).read)
}

/** One line of visible text, safe to print. */
export function normaliseTitle(text: string, maxBytes: number): string {
  const line = text.replace(TERMINAL_ESCAPES, '').replace(INVISIBLE, '').replace(/\s+/g, ' ').trim()
  return cutToBytes(line, maxBytes).trimEnd()
}

export const fallbackTitle = (prompt: string, maxWords: number, maxBytes: number): string =>
  cutToBytes(prompt.split(' ', maxWords).join(' '), maxBytes).trimEnd()
