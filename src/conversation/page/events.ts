// The ignorable events that hold what a page was shown, beside the events that hold what the model was sent.
import type { UIMessageChunk } from 'ai'
import type { Envelope } from '../../events/event.ts'
import { type Fields, fieldsOf, type JsonValue } from '../../events/json.ts'
import { UI_EVENT } from '../../events/vocabulary.ts'
import type { Session } from '../../session/session.ts'

/** The SDK's own text for an error that it masks. */
export const MASKED_ERROR = 'An error occurred.'

/** The error with which a stream ends if its answer goes on in another process. The page should resume the stream. */
export const RECONNECT = 'The answer has moved to another server. Reconnect.'

export type HiddenKind = 'reasoning' | 'source'

export interface UiEventData {
  /** The id of the answer, in the first such event of each turn. */
  readonly messageId?: string
  /** Beside the id: the `basePath` of the `chatRoutes` that served the turn, which is the one to continue it. */
  readonly route?: string
  /** What was streamed to the page. A turn that has these is shown from them alone. */
  readonly chunks?: readonly UIMessageChunk[]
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

export function routeOf(turn: readonly Envelope[]): string | undefined {
  const routes = turn.flatMap(({ type, data }) => (type === UI_EVENT ? [fieldsOf(data).route] : []))
  return routes.find((route) => typeof route === 'string')
}

/** Changes nothing, but makes a page show the chunks so far. A `start-step` alone does not. */
export const refresh = (messageId: string): UIMessageChunk => ({ type: 'start', messageId })
