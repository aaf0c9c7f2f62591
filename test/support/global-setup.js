import { hasPostgres, missingPrograms, startPostgres } from './postgres.js'

export default async function setUp({ provide }) {
  if (missingPrograms.length > 0) {
    const message = `Not installed: ${missingPrograms.join(', ')}.`
    if (process.env.TURNLOG_REQUIRE_SERVERS) throw new Error(message)
    console.warn(`\n${message} The tests that need ${hasPostgres ? 'PgBouncer' : 'PostgreSQL'} are SKIPPED.\n`)
  }
  const server = hasPostgres ? await startPostgres() : undefined
  provide('urls', server?.urls ?? {})
  return () => server?.stop()
}
