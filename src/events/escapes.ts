/** One UTF-16 unit as JSON writes it. */
export const unicodeEscape = (unit: string): string => `\\u${(unit.charCodeAt(0) + 0x10000).toString(16).slice(1)}`

// oxlint-disable-next-line no-control-regex
const TERMINAL_CONTROLS = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g

/** Stored text with the characters that a terminal would act on written as JSON escapes. Tab and LF stay. */
export const inert = (text: string): string => text.replace(TERMINAL_CONTROLS, unicodeEscape)
