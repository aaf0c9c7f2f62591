import { inert } from '../events/escapes.ts'

export type WarningCode =
  | 'TURNLOG_TORN_TAIL'
  | 'TURNLOG_UNLISTED'
  | 'TURNLOG_WRITE_FAILED'
  | 'TURNLOG_LISTENER_FAILED'
  | 'TURNLOG_PROJECTION_FAILED'
  | 'TURNLOG_TITLE_FAILED'
  | 'TURNLOG_COMPACTION_FAILED'
  | 'TURNLOG_CONTENT_LEFT_OUT'
  | 'TURNLOG_REQUEST_FAILED'
  | 'TURNLOG_RECOVERY_FAILED'
  | 'TURNLOG_RECOVERY_ABANDONED'
  | 'TURNLOG_TELEMETRY_LOST'

/** Something that went wrong where there was no caller to throw to, or that did not stop the call. */
export interface Warning {
  readonly code: WarningCode
  readonly message: string
  readonly cause?: unknown
}

export type Warn = (warning: Warning) => void

export const emitProcessWarning: Warn = ({ code, message }) =>
  process.emitWarning(inert(message), { type: 'TurnlogWarning', code })
