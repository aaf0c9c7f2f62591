// The AI SDK's UI messages, and the chunks that build them, which are what every chat page speaks. Their shapes are
// written down here so that a server on another framework needs nothing of that SDK. Stored ones may have any keys.
import type { Fields } from '../../events/json.ts'

export type UiChunk = Fields & { readonly type: string }
export type UiPart = Fields & { type: string }

export interface UiMessage {
  readonly id: string
  readonly role: 'system' | 'user' | 'assistant'
  readonly metadata?: unknown
  readonly parts: readonly UiPart[]
}

/** The SDK's own text for an error that it masks. */
export const MASKED_ERROR = 'An error occurred.'
export const CUT_OFF = 'The answer was cut off.'
export const STOPPED = 'The answer was stopped.'
export const BLOCKED = 'The answer was blocked.'
export const NOT_RUN = 'This call was not run.'
export const NO_OUTPUT = 'This call got no result.'

/** The error with which a stream ends if its answer goes on in another process. The page should resume the stream. */
export const RECONNECT = 'The answer has moved to another server. Reconnect.'

/** Changes nothing, but makes a page show the chunks so far. A `start-step` alone does not. */
export const refresh = (messageId: string): UiChunk => ({ type: 'start', messageId })
