import { chromiumPath } from './browser.js'
import { hasPostgres, missingPrograms, startPostgres } from './postgres.js'

export default async function setUp({ provide }) {
  const missing = [...missingPrograms, ...(chromiumPath ? [] : ['chromium'])]
  if (missing.length > 0) {
    const message = `Not installed: ${missing.join(', ')}.`
    if (process.env.TURNLOG_REQUIRE_SERVERS) throw new Error(message)
    console.warn(`\n${message} The tests that need them are SKIPPED.\n`)
  }
  const server = hasPostgres ? await startPostgres() : undefined
  provide('urls', server?.urls ?? {})
  return () => server?.stop()
}
