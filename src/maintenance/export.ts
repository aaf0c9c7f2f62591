import { asText, blocksOf } from '../events/content.ts'
import { inert } from '../events/escapes.ts'
import { headerLine } from '../events/header.ts'
import type { Fields } from '../events/json.ts'
import { toJson } from '../events/lines.ts'
import { Transcriber, type TranscriptEntry } from '../projections/transcript.ts'
import { describeRewind, isToolError, voiceOf } from '../projections/wording.ts'
import type { ReadLog, SessionRef } from '../store/reader.ts'
import { loadMasker } from '../telemetry/credentials.ts'
import type { Store } from '../store/guard.ts'

export interface ExportOptions {
  readonly format: 'md' | 'jsonl'
  /** For Markdown: hide credentials in well-known shapes. Default: true. */
  readonly mask?: boolean
}

type Mask = (text: string) => string

const label = (text: string): string => text.replace(/\s+/g, ' ').replace(/[\\`*_[\]<>&!#]/g, '\\$&')

function fenced(text: string): string {
  const fence = '`'.repeat((text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), 3))
  return `${fence}\n${text.trimEnd()}\n${fence}`
}

/** Prose keeps its Markdown inside a quote, but outside its own code blocks it can hold no HTML and fetch no image. */
function quoted(text: string): string {
  const parts = text.split(/^```[\w+-]*\n([^]*?)\n```$/m)
  const safe = parts.map((part, index) =>
    index % 2
      ? fenced(part)
      : part
          .replaceAll('<', '&lt;')
          .replaceAll('![', '!&#91;')
          .replace(/(`{3,}|~{3,})/g, '\\$1'),
  )
  return safe.join('').trim().replace(/^/gm, '> ')
}

function blockText(block: Fields, mask: Mask): string {
  const textOf = (value: unknown): string => mask(asText(value)).replace(/\r\n?/g, '\n')
  switch (block.type) {
    case 'text':
      return quoted(textOf(block.text))
    case 'reasoning':
      return `*Reasoning:*\n\n${quoted(textOf(block.text))}`
    case 'tool-call':
      return `Calls **${label(textOf(block.name))}**:\n\n${fenced(textOf(block.arguments))}`
    case 'tool-result':
      return fenced(
        blocksOf(block)
          .map((inner) => (inner.type === 'text' ? textOf(inner.text) : `[${textOf(inner.type)}]`))
          .join('\n'),
      )
    default:
      return `*(${label(textOf(block.type))})*`
  }
}

const HEADINGS = { user: 'User', assistant: 'Assistant', tool: 'Tool result', context: 'Context' }

function headingOf(entry: Exclude<TranscriptEntry, { kind: 'turn-end' | 'rewind' }>): string {
  if (entry.kind === 'unfinished') return 'Assistant (unfinished)'
  if (entry.kind === 'replacement') return 'Shown to the model in place of earlier messages'
  return isToolError(entry.message) ? 'Tool error' : HEADINGS[voiceOf(entry.message)]
}

function entryText(entry: TranscriptEntry, mask: Mask): string {
  if (entry.kind === 'rewind') return `*${describeRewind(entry)}.*\n\n`
  if (entry.kind === 'turn-end')
    return entry.reason.kind === 'completed' ? '' : `*Turn ${entry.turn} ended: ${label(entry.reason.kind)}.*\n\n`
  const blocks = blocksOf(entry.kind === 'unfinished' ? entry : entry.message).map(
    (block) => `${blockText(block, mask)}\n\n`,
  )
  return `## ${headingOf(entry)}\n\n${blocks.join('')}`
}

function* markdown({ header, timeline, closers }: ReadLog, mask: Mask): Generator<string> {
  yield inert(`# Session ${label(mask(header.id))}\n\n`)
  const ready: TranscriptEntry[] = []
  const transcriber = new Transcriber((entry) => ready.push(entry))
  const drain = (): string[] => ready.splice(0).map((entry) => inert(entryText(entry, mask)))
  for (const record of timeline.addOwn(closers).log.records(0, timeline.state.seq)) {
    transcriber.add(record)
    if (ready.length > 0) yield* drain()
  }
  transcriber.finish()
  yield* drain()
}

/** A session as pieces of text: a transcript to share, or the exact log, which `importSession` reads back. */
export async function* exportSession(
  { sessions }: Store,
  ref: SessionRef,
  { format, mask = true }: ExportOptions,
): AsyncGenerator<string, void> {
  if (format !== 'md' && format !== 'jsonl') throw new TypeError(`format must be 'md' or 'jsonl'`)
  const live = typeof ref === 'string' ? sessions.get(ref) : undefined
  if (live) await sessions.flush(live)
  const read = await sessions.core.reader.read(ref)
  const { log } = read.history
  const { seq } = read.timeline.state
  await log.remote?.fetch(0, seq)
  if (format === 'md') return yield* markdown(read, mask ? await loadMasker() : (text) => text)
  // A file's own text ends before a torn tail, from which whole events may still have been read.
  yield* log.file?.text() ?? [headerLine(read.header)]
  for (const record of log.records(log.file ? log.length : 0, seq)) yield `${toJson(record)}\n`
}
