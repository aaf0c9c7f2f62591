/** The base class of every error that turnlog defines. */
export abstract class TurnlogError extends Error {}

/** A value, header or event was refused. Nothing was changed. */
export class SessionValidationError extends TurnlogError {
  override readonly name = 'SessionValidationError'
}

export interface SessionLocation {
  readonly kind: string
  readonly path: string
}

/** The log is intact, but has a format version or a required event type that this program does not know. */
export class SessionFormatUnsupportedError extends TurnlogError {
  override readonly name = 'SessionFormatUnsupportedError'
  readonly location: SessionLocation | undefined

  constructor(reason: string, location?: SessionLocation) {
    super(location ? `${location.path}: ${reason}` : reason)
    this.location = location
  }
}

/** Reading the log would take more memory or time than is allowed. The log is intact, and was left as it is. */
export class SessionTooLargeError extends TurnlogError {
  override readonly name = 'SessionTooLargeError'
  readonly location: SessionLocation | undefined

  constructor(reason: string, location?: SessionLocation) {
    super(location ? `${location.path}: ${reason}` : reason)
    this.location = location
  }
}

export function refuse(reason: string): never {
  throw new SessionValidationError(reason)
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))

/** The `code` of a system or driver error. */
export const codeOf = (error: unknown): unknown => (error as { code?: unknown } | null | undefined)?.code

/** Stored or supplied text, made short and unambiguous for an error message. */
export function quote(value: unknown): string {
  const text = typeof value === 'string' || typeof value === 'object' ? JSON.stringify(value) : String(value)
  return text.length > 120 ? `${text.slice(0, 119)}…` : text
}

/** Text with the password of any database URL in it hidden. */
export const withoutPasswords = (text: string): string =>
  text.replace(/(postgres(?:ql)?:\/\/[^\s:@/]*):\S*@/gi, '$1@').replace(/([?&](?:ssl)?password=)[^\s&]*/gi, '$1…')
