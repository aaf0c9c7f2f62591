import type { SessionEvent } from '../events/event.ts'
import { gistOf } from '../query/event-text.ts'
import { readEvents } from '../session/event-log.ts'
import { findId, findSession } from './names.ts'
import { flushOutput, oneLine, print, printJson } from './output.ts'
import { type CommonFlags, withLocation } from './store.ts'

const describe = (event: SessionEvent): string => oneLine(`${event.seq}  ${event.type}  ${gistOf(event)}`)

export function tail(
  name: string,
  flags: CommonFlags & { follow?: boolean; lines: number; from?: number },
): Promise<void> {
  const show = (event: SessionEvent): void => (flags.json ? printJson(event) : print(describe(event)))
  return withLocation(flags, async (log) => {
    const { timeline } = await log.sessions.core.reader.read((await findSession(log, name)).stored)
    const { seq } = timeline.state
    const from = flags.from ?? Math.max(0, seq - flags.lines)
    if (!flags.follow)
      return timeline.log.fetch(from, seq).then(() => readEvents(timeline.log, from, seq).forEach(show))
    for await (const event of log.sessions.follow(await findId(log, name), { from })) {
      show(event)
      flushOutput()
    }
  })
}
