import type { JsonObject } from './json.ts'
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
