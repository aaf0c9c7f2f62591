// The ignorable event that holds what a page was shown, where that cannot be derived from what the model said.
import type { Envelope } from '../../events/event.ts'
import { type Fields, fieldsOf, type JsonValue } from '../../events/json.ts'
import { UI_EVENT } from '../../events/vocabulary.ts'
import type { Session } from '../../session/session.ts'
import type { UiChunk } from './protocol.ts'

export type HiddenKind = 'reasoning' | 'source'

export interface UiEventData {
  /** The id of the answer, in the first such event of each turn. */
  readonly messageId?: string
  /** Beside the id: the `basePath` of the `chatRoutes` that served the turn, which is the one to continue it. */
  readonly route?: string
  /** What was streamed to the page. A turn that has these is shown from them alone, unless they are `extra`. */
  readonly chunks?: readonly UiChunk[]
  /** Whether the chunks only add to a turn that is shown from the model's own events. */
  readonly extra?: boolean
  /** Of an imported message, in the place of chunks: its parts, and its other keys, such as `metadata` and `role`. */
  readonly parts?: readonly Fields[]
  readonly fields?: Fields
  /** Whether an imported message answers no prompt, as a system message or a second answer in a row does. */
  readonly standsAlone?: boolean
  /** For a turn that has no chunks: what its live stream left out. */
  readonly hides?: readonly HiddenKind[]
}

export function appendUiEvent(session: Session, data: UiEventData): void {
  session.append(UI_EVENT, data as JsonValue, { ignorable: true })
}

export const uiEventsIn = (events: readonly Envelope[]): UiEventData[] =>
  events.flatMap(({ type, data }) => (type === UI_EVENT ? [fieldsOf(data)] : []))

export const routeOf = (turn: readonly Envelope[]): string | undefined =>
  uiEventsIn(turn).find(({ route }) => typeof route === 'string')?.route
