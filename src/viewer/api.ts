// What the server's routes answer. The page imports these types, and nothing else from outside its folder.
import type { SessionHeader } from '../events/header.ts'
import type { Note } from '../projections/notes.ts'
import type { FilePart, Part } from '../projections/parts.ts'
import type { Voice } from '../projections/wording.ts'
import type { LinksOfEvent } from '../query/event-links.ts'
import type { SessionState as StoredState } from '../query/summaries.ts'
import type { Progress } from '../store/progress.ts'

export type { FilePart, Note, Part, Progress }

/** `waiting` is an idle session whose last turn waits for an approval or a result. */
export type SessionState = StoredState | 'waiting'

export interface SessionRow {
  readonly id: string
  readonly title?: string
  readonly cwd?: string
  readonly tenant?: string
  readonly labels?: Readonly<Record<string, string>>
  readonly parent?: string
  readonly isSubagent?: boolean
  /** Absent until its log has been read. */
  readonly state?: SessionState
  /** Why it is damaged. */
  readonly cause?: string
  readonly lastActivity?: number
  readonly tokens?: number
}

/** Some sessions, the last active first. */
export interface SessionPage {
  readonly location: string
  readonly sessions: SessionRow[]
  /** Where the next page begins. A page may be short, or empty, and still have one. */
  readonly next?: string
  /** For a store that has to be listed whole. */
  readonly counts?: {
    readonly matching: number
    readonly all: number
    readonly unread: number
    readonly damaged: number
  }
  /** About files that are no session. */
  readonly problems: string[]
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

export interface Content {
  readonly parts: Part[]
  /** How many characters were left out. `/api/content` has them. */
  readonly omitted: number
}

export interface CallOutcome {
  /** Of a call that has no result in its step. */
  readonly state?: 'running' | 'asked' | 'waiting'
  readonly result?: MessageEntry
}

export interface MessageEntry extends Content {
  readonly kind: 'message' | 'replacement' | 'unfinished'
  /** Tells it from its neighbours. An answer keeps the key that it had while it streamed. */
  readonly key: string
  /** A message that is only in a request has that of its step. */
  readonly seq: number
  readonly time: number
  readonly voice: Voice
  /** The tool, plugin or model. */
  readonly source: string
  readonly agent?: string
  readonly isError?: boolean
  readonly isRefused?: boolean
  readonly remark?: string
  /** Of an answer in the transcript: one for each of its parts that is a call. */
  readonly calls?: CallOutcome[]
  /** For a replacement. */
  readonly isCompaction?: boolean
  /** For unfinished output: more of it may come. */
  readonly isStreaming?: boolean
  /** In the model's view: the request and the place in it, and whether the request before lacked it. */
  readonly sentAs?: { readonly step: number; readonly place: number }
  readonly isNew?: boolean
}

export type Entry = MessageEntry | Note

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

/** In milliseconds from the start of its step. */
export interface Span {
  readonly from: number
  /** Absent while it goes on, and if a crash left that unknown. */
  to?: number
}

export interface ToolSpan extends Span {
  readonly name: string
  outcome?: 'error' | 'refused' | 'unknown'
}

export interface Step {
  /** Of its `step/start`. */
  readonly seq: number
  readonly time: number
  readonly turn: number
  /** 0 stands for a turn that has no step. */
  readonly step: number
  /** How many events there were when its last request was sent. Absent while that is not known. */
  askedAt?: number
  /** Of the `turnlog/request` event that says how that request differed from the log. */
  differenceSeq?: number
  /** It sent no request, as when it only runs calls that were approved. */
  isSilent?: boolean
  durationMs: number
  /** The request that was answered, or that still waits. */
  model?: Span
  /** From the start of that request. */
  firstTokenMs?: number
  /** Requests that failed, or were cancelled before they had an answer. */
  readonly failures: Required<Span>[]
  readonly tools: ToolSpan[]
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
  /** The seqs of the log's messages that this request left out. */
  readonly leftOut: number[]
  /** Changes when the list of messages does anything but grow. */
  readonly generation: string
}

/** By the path after `/api/`. One that needs the outline answers 202 with `Progress` until it is built. */
export interface Answers {
  /** Asked all the time, so that a page learns when its server has gone or has changed. */
  server: { readonly indexing?: Progress }
  sessions: SessionPage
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
