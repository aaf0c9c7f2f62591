import type { SessionHeader } from '../events/header.ts'
import type { StorageRecord } from '../events/packed-rows.ts'
import type { RecordHint } from '../session/event-log.ts'

export interface TailRequest extends RecordHint {
  /** The records are to end before this seq. Default: at the end of the log. */
  readonly before?: number
  /** About how many turns to go back. Giving fewer is allowed, because the caller then asks again. */
  readonly turns: number
}

export interface LogTail {
  readonly header: SessionHeader
  readonly hasOwner: boolean
  /** Of the whole log. */
  readonly length: number
  /** The seq at which the records begin. It is less than `before`, unless that is 0. */
  readonly from: number
  /** In order. They may reach past `before`. */
  readonly records: StorageRecord[]
}

/** Reads a log's last turns without opening it. Without it, the log is opened and read backwards. */
export interface TailReader {
  /** Rejects with `SessionNotFoundError`. */
  readTail(id: string, request: TailRequest): Promise<LogTail>
}
