import { randomBytes } from 'node:crypto'
import { describe, inject } from 'vitest'
import { times } from './effort.js'
import { scratch } from './stores.js'

export const urls = inject('urls')
export const inNewSchema = (url) => `${url}?schema=test_${randomBytes(6).toString('hex')}`

const MAKERS = {
  files: scratch,
  sqlite: () => `sqlite:${scratch()}/data/sessions.db`,
  postgres: () => inNewSchema(urls.postgres),
  pgbouncer: () => inNewSchema(urls.pgbouncer),
}

export const EVERY_BACKEND = Object.keys(MAKERS)
const USUAL_BACKENDS = times({ quick: ['files', 'sqlite', 'postgres'], thorough: EVERY_BACKEND })

/** Declares the tests for each backend. `newStore()` gives the location of an empty store. */
export function onBackends(declare, names = USUAL_BACKENDS) {
  for (const name of names)
    describe.skipIf(name.startsWith('p') && !urls[name])(name, () => declare(MAKERS[name], name))
}
