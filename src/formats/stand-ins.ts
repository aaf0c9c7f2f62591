// What a model is told in place of content that cannot be sent.

export const MISSING_FILE = '[A file was here, which the store no longer has.]'

export const unknownBlock = (type: unknown): string =>
  `[A block of type ${String(type)} was here, which cannot be shown.]`
