import type { SessionEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import { eventText } from '../query/event-text.ts'
import { readEvents } from '../session/event-log.ts'
import { flushOutput, oneLine, print, printJson } from './output.ts'
import { type CommonFlags, findId, findSession, withStore } from './store.ts'

const LINE_CHARACTERS = 160

function describe(event: SessionEvent): string {
  const { text, argumentsDelta } = fieldsOf(fieldsOf(event.data).chunk)
  const words = eventText(event) || JSON.stringify(text ?? argumentsDelta ?? event.data)
  return oneLine(
    `${event.seq}  ${event.type}  ${words.slice(0, LINE_CHARACTERS)}${words.length > LINE_CHARACTERS ? '…' : ''}`,
  )
}

export function tail(
  name: string,
  flags: CommonFlags & { follow?: boolean; lines: number; from?: number },
): Promise<void> {
  const show = (event: SessionEvent): void => (flags.json ? printJson(event) : print(describe(event)))
  return withStore(flags, async (log) => {
    const { timeline } = await log.sessions.reader.read((await findSession(log, name)).stored)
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
