import { serveTools } from '../integrations/mcp.ts'
import { sessionTools } from '../query/tools.ts'
import { type CommonFlags, withStore } from './store.ts'

export const mcp = (flags: CommonFlags, version: string): Promise<void> =>
  withStore(flags, (log) => serveTools(sessionTools(log.query, { cwd: process.cwd() }), version))
