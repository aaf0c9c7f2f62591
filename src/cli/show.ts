import type { StoredLog } from '../contract/log.ts'
import type { Turnlog } from '../open.ts'
import { Narrator } from '../projections/narrator.ts'
import { Transcriber } from '../projections/transcript.ts'
import { messagesToSend } from '../recorder/provider-messages.ts'
import { nextRequest } from '../recorder/request.ts'
import { findSession } from './names.ts'
import { formatTime, jsonArrayPrinter, oneLine, print } from './output.ts'
import { tellOddities } from './problems.ts'
import { passagePrinter, printRequest } from './render.ts'
import { type CommonFlags, withLocation } from './store.ts'

export async function showTranscript(log: Turnlog, stored: StoredLog, { json }: CommonFlags): Promise<void> {
  const array = json ? jsonArrayPrinter() : undefined
  const transcriber = array ? new Transcriber((entry) => array.add(entry)) : new Narrator(passagePrinter())
  const { id, createdAt, cwd } = stored.header
  if (!json) print(`${oneLine([`session ${id}`, formatTime(createdAt), cwd ?? ''].join('  ').trimEnd())}\n`, 'dim')

  const read = await log.sessions.core.reader.read(stored, { visit: (record) => transcriber.add(record) })
  const { inTurn, turn } = read.timeline.state.lifecycle
  for (const closer of read.closers) transcriber.add(closer)
  transcriber.finish()
  if (array) array.end()
  else if (inTurn && read.hasOwner) print(`-- turn ${turn} is running`, 'yellow')
  tellOddities(read)
}

async function showModelView(log: Turnlog, stored: StoredLog, { json }: CommonFlags): Promise<void> {
  const read = await log.sessions.core.reader.read(stored)
  const { state } = read.timeline.addOwn(read.closers)
  const { surface, requestHeader: header, modelLimits } = state
  const messages = header ? nextRequest(surface.nodes, header, modelLimits).messages : messagesToSend(surface.nodes, {})
  if (json) {
    const array = jsonArrayPrinter()
    for (const message of messages) array.add(message)
    array.end()
  } else printRequest(state.requestHeader, messages)
  tellOddities(read)
}

export function show(name: string, flags: CommonFlags & { model?: boolean }): Promise<void> {
  return withLocation(flags, async (log) => {
    const { stored } = await findSession(log, name)
    await (flags.model ? showModelView : showTranscript)(log, stored, flags)
  })
}
