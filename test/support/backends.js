import { randomBytes } from 'node:crypto'
import { describe, inject } from 'vitest'
import { scratch } from './stores.js'

export const urls = inject('urls')
export const inNewSchema = (url) => `${url}?schema=test_${randomBytes(6).toString('hex')}`

const MAKERS = {
  files: scratch,
  sqlite: () => `sqlite:${scratch()}/data/sessions.db`,
  postgres: () => inNewSchema(urls.postgres),
  pgbouncer: () => inNewSchema(urls.pgbouncer),
}

/** Declares the tests for each backend. `newStore()` gives the location of an empty store. */
export function onBackends(declare, names = Object.keys(MAKERS)) {
  for (const name of names)
    describe.skipIf(name.startsWith('p') && !urls[name])(name, () => declare(MAKERS[name], name))
}
