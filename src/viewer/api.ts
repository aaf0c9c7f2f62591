// What the server's routes answer. The page imports these types, and nothing else from outside its folder.
import type { SessionHeader } from '../events/header.ts'
import type { Voice } from '../projections/wording.ts'
import type { LinksOfEvent } from '../query/event-links.ts'
import type { SessionState } from '../query/summaries.ts'
import type { Progress } from '../store/progress.ts'

export type { Progress, SessionState }

export interface SessionRow {
  readonly id: string
  readonly title?: string
  readonly cwd?: string
  readonly parent?: string
  readonly isSubagent?: boolean
  /** Absent until its log has been read. */
  readonly state?: SessionState
  /** Why it is damaged. */
  readonly cause?: string
  readonly lastActivity?: number
  readonly tokens?: number
}

/** What has changed in the list since the version that the caller has. */
export interface ListChanges {
  readonly location: string
  readonly version: number
  readonly sessions: SessionRow[]
  readonly removed: string[]
  /** About files that are no session. */
  readonly problems: string[]
  /** How many sessions have no state yet. */
  readonly unread: number
  readonly indexing?: Progress
}

export interface Hit {
  readonly sessionId: string
  readonly title?: string
  readonly seq: number
  readonly type: string
  readonly time: number
  readonly snippet: string
  readonly spans: [start: number, end: number][]
}

export interface SessionStatus {
  readonly header: SessionHeader
  /** Absent while the log is being read for the first time, and `length` is how far that has come. */
  readonly state?: SessionState
  readonly length: number
  readonly fingerprint: string
  /** The log no longer begins as it did at the fingerprint that the caller gave. */
  readonly wasReplaced: boolean
  readonly oddities: string[]
}

export type Part =
  | { readonly kind: 'text' | 'reasoning'; readonly text: string }
  /** A tool call with its arguments, or a block of an unknown type as JSON. */
  | { readonly kind: 'call' | 'other'; readonly name: string; readonly text: string }
  | {
      readonly kind: 'file'
      readonly name?: string
      readonly mediaType?: string
      readonly hash?: string
      readonly url?: string
    }

export type FilePart = Extract<Part, { kind: 'file' }>

export interface Content {
  readonly parts: Part[]
  /** How many characters were left out. `/api/content` has them. */
  readonly omitted: number
}

export interface MessageEntry extends Content {
  readonly kind: 'message' | 'replacement' | 'unfinished'
  readonly seq: number
  readonly time: number
  readonly voice: Voice
  /** The tool, plugin or model. */
  readonly source: string
  readonly isError?: boolean
  readonly remark?: string
  /** For a replacement. */
  readonly isCompaction?: boolean
  /** For unfinished output: more of it may come. */
  readonly isStreaming?: boolean
  /** In the model's view: it was not in the request before. */
  readonly isNew?: boolean
}

export interface EndEntry {
  readonly kind: 'turn-end'
  readonly seq: number
  readonly time: number
  readonly reason: string
  readonly text: string
}

export type Entry = MessageEntry | EndEntry

export interface EventRow {
  readonly seq: number
  readonly time: number
  readonly type: string
  readonly gist: string
  /** It closes a crashed turn, and will be stored when the session is resumed. */
  readonly isUnstored?: boolean
}

/** The items at positions `[from, to)`. A position is a seq, or in the model's view the place of a message. */
export interface Page<Item> {
  readonly items: Item[]
  readonly from: number
  readonly to: number
  /** Present on the last page: what follows for now, and may give way to something else. */
  readonly tail?: Item[]
}

export type Position = { readonly from: number } | { readonly before: number }

export interface Step {
  /** Of its `step/start`. */
  readonly seq: number
  readonly time: number
  readonly turn: number
  readonly step: number
  /** How many events there were when its last request was sent. Absent while that is not known. */
  askedAt?: number
  durationMs: number
  modelMs: number
  firstTokenMs?: number
  toolMs: number
  readonly tools: string[]
  failedTools: number
  retries: number
  contextTokens?: number
  contextWindow?: number
  /** Earlier messages were compacted since the step before. */
  followsCompaction?: boolean
  /** The reason of the `turn/end` that came next, unless that is `completed`. */
  ending?: string
  isOpen?: boolean
}

export interface RequestSettings {
  readonly config: Readonly<Record<string, unknown>>
  readonly system: string
  readonly tools: { readonly name: string; readonly description: string; readonly parameters: string }[]
}

export interface RequestView {
  /** From 1. The one after the last step stands for the request that would come next. */
  readonly number: number
  /** Absent until the outline has reached the end of the log. */
  readonly stepCount?: number
  readonly step?: Step
  readonly settings?: RequestSettings
  /** Those of the request before, if they differ. */
  readonly earlierSettings?: RequestSettings
  readonly messageCount: number
  readonly addedCount: number
  /** The place of the first message that was added, or else the count. */
  readonly firstAdded: number
  /** The seqs of the messages that the request before had, and this one has not. */
  readonly removed: number[]
  /** Changes when the list of messages does anything but grow. */
  readonly generation: number
}

/** By the path after `/api/`. One that needs the outline answers 202 with `Progress` until it is built. */
export interface Answers {
  sessions: ListChanges
  search: { readonly hits: Hit[]; readonly nextCursor?: string; readonly unsearched: number }
  status: SessionStatus
  summary: { readonly title?: string; readonly turns: number; readonly tokens: number }
  transcript: Page<Entry>
  content: Content
  request: RequestView
  messages: Page<MessageEntry>
  /** From the step at index `from` on, as far as the outline has come. */
  steps: { readonly from: number; readonly steps: Step[]; readonly progress: Progress }
  events: Page<EventRow>
  types: [type: string, count: number][]
  event: { readonly json: string }
  links: LinksOfEvent & { readonly cited: [first: number, last: number][] }
}
