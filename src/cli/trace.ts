import { eventTraceText, sessionTraceText } from '../query/trace-text.ts'
import { findId } from './names.ts'
import { print, printJson } from './output.ts'
import { type CommonFlags, withStore } from './store.ts'

export function trace(name: string, seq: number | undefined, flags: CommonFlags): Promise<void> {
  const show = <Trace>(found: Trace, asText: (found: Trace) => string): void =>
    flags.json ? printJson(found) : print(asText(found))
  return withStore(flags, async (log) => {
    const sessionId = await findId(log, name)
    if (seq === undefined) show(await log.query.traceSession(sessionId), sessionTraceText)
    else show(await log.query.traceEvent({ sessionId, seq }), eventTraceText)
  })
}
