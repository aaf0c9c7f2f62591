import { fieldsOf, isUint, type JsonObject } from './json.ts'
import type { CorePayloads } from './payloads.ts'
import type { OpenPayloadType } from './vocabulary.ts'

/** The payload of each event type. A plugin merges its own types in, and calls `registerEventType`. */
export interface SessionEventMap extends CorePayloads, Record<OpenPayloadType, JsonObject> {}

export type SessionEventType = keyof SessionEventMap
export type SurfaceEventType = 'user/message' | 'assistant/message' | 'tool/result'

export type ReplaceOp = { readonly op: 'replace'; readonly start: number; readonly end: number }
export type SurfaceOp = 'append' | ReplaceOp

export interface SurfaceMarks {
  readonly surfaceOp: SurfaceOp
  readonly sourceEventSeqs?: readonly number[]
}

export type SessionEvent<Type extends SessionEventType = SessionEventType> = {
  [Each in Type]: {
    readonly type: Each
    readonly seq: number
    readonly time: number
    readonly data: SessionEventMap[Each]
    readonly ignorable?: true
  } & (Each extends SurfaceEventType ? SurfaceMarks : { readonly [Key in keyof SurfaceMarks]?: undefined })
}[Type]

export type SurfaceEvent = SessionEvent<SurfaceEventType>

/** An event whose envelope is sound, and whose payload may be anything. */
export interface Envelope extends Partial<SurfaceMarks> {
  readonly type: string
  readonly seq: number
  readonly time: number
  readonly data: unknown
  readonly ignorable?: true
}

export const isSurfaceType = (type: string): type is SurfaceEventType =>
  type === 'user/message' || type === 'assistant/message' || type === 'tool/result'

export const isSurfaceEvent = (event: Envelope): event is SurfaceEvent =>
  isSurfaceType(event.type) && event.surfaceOp !== undefined

export const isAppendSurfaceEvent = (event: Envelope): event is SurfaceEvent & { surfaceOp: 'append' } =>
  isSurfaceEvent(event) && event.surfaceOp === 'append'

export const isReplacementSurfaceEvent = (event: Envelope): event is SurfaceEvent & { surfaceOp: ReplaceOp } =>
  isSurfaceEvent(event) && event.surfaceOp !== 'append'

/**
 * If a rewind appended this event to give the model back a message that a summary had replaced, the seq of that message.
 * Such a copy stands between turns, and is not something new that was said.
 */
export function restoredFrom({ type, data }: Pick<Envelope, 'type' | 'data'>): number | undefined {
  if (!isSurfaceType(type)) return undefined
  const { restoredFrom: seq } = fieldsOf(fieldsOf(type === 'user/message' ? data : fieldsOf(data).message).source)
  return isUint(seq) ? seq : undefined
}

/** Whether the event adds a message to the conversation, as opposed to replacing or restoring one. */
export const isNewMessage = (event: Envelope): event is SurfaceEvent =>
  isAppendSurfaceEvent(event) && restoredFrom(event) === undefined
