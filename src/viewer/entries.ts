import type { Message } from '../events/shapes.ts'
import type { TranscriptEntry } from '../projections/transcript.ts'
import { describeEnd, describeRewind, isToolError, SourceNames, voiceOf } from '../projections/wording.ts'
import type { Entry, MessageEntry } from './api.ts'
import { contentOf } from './content.ts'

const LONGEST_REASON = 2000

export const isCompaction = ({ source }: Message): boolean =>
  source.kind === 'plugin' && (source.compactionId !== undefined || source.plugin === 'compact')

/** Makes the entries of one page, in order. */
export class EntryMaker {
  readonly #names = new SourceNames()

  message({ seq, time }: { seq: number; time: number }, message: Message): MessageEntry {
    const about = { voice: voiceOf(message), source: this.#names.of(message), isError: isToolError(message) }
    return { kind: 'message', seq, time, ...about, ...contentOf(message) }
  }

  entry(entry: TranscriptEntry): Entry {
    const { seq, time } = entry
    switch (entry.kind) {
      case 'message':
        return { ...this.message(entry, entry.message), remark: entry.interrupted ? 'cut short' : entry.errorCode }
      case 'replacement':
        return { ...this.message(entry, entry.message), kind: entry.kind, isCompaction: isCompaction(entry.message) }
      case 'unfinished':
        return { kind: entry.kind, seq, time, voice: 'assistant', source: '', ...contentOf(entry, { isWhole: true }) }
      case 'rewind':
        return { kind: 'turn-end', seq, time, reason: entry.kind, text: describeRewind(entry.from) }
      case 'turn-end': {
        const text = `Turn ${entry.turn} ${describeEnd(entry.reason)}`.slice(0, LONGEST_REASON)
        return { kind: entry.kind, seq, time, reason: entry.reason.kind, text }
      }
    }
  }
}
