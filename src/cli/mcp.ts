import { serveTools } from '../integrations/mcp.ts'
import { sessionTools } from '../query/tools.ts'
import { type CommonFlags, warnIfNoStore, withLocation } from './store.ts'

export const mcp = (flags: CommonFlags, version: string): Promise<void> =>
  withLocation(flags, async (log) => {
    await warnIfNoStore(log)
    await serveTools(sessionTools(log.query, { cwd: process.cwd() }), version)
  })
