export type WarningCode =
  | 'TURNLOG_TORN_TAIL'
  | 'TURNLOG_UNLISTED'
  | 'TURNLOG_WRITE_FAILED'
  | 'TURNLOG_LISTENER_FAILED'
  | 'TURNLOG_PROJECTION_FAILED'
  | 'TURNLOG_TITLE_FAILED'
  | 'TURNLOG_TELEMETRY_LOST'

/** Something that went wrong where there was no caller to throw to, or that did not stop the call. */
export interface Warning {
  readonly code: WarningCode
  readonly message: string
  readonly cause?: unknown
}

export type Warn = (warning: Warning) => void

// oxlint-disable-next-line no-control-regex
const TERMINAL_CONTROLS = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g

/** Stored text with the characters that a terminal would act on written as JSON escapes. Tab and LF stay. */
export const inert = (text: string): string =>
  text.replace(TERMINAL_CONTROLS, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)

export const emitProcessWarning: Warn = ({ code, message }) =>
  process.emitWarning(inert(message), { type: 'TurnlogWarning', code })
