import { quote, refuse } from '../../events/errors.ts'
import { isName, isUint } from '../../events/json.ts'
import { MessageNotFoundError } from '../../recorder/failures.ts'
import type { Store } from '../../store/guard.ts'
import type { StoreCore } from '../../store/store-core.ts'
import { withoutTextInBlobs } from './blobs.ts'
import { checkEraseOptions, type EraseOptions, type ErasureReport, runErasure } from './erasure.ts'
import { allRelativesOf } from './lost-relatives.ts'
import { eventsOfMessage, targetIn } from './message-target.ts'
import { titlesMadeFrom, withoutMessage, withoutTitles } from './message.ts'
import { Quotations } from './quotations.ts'
import type { Records } from './records.ts'
import { Secret } from './secret.ts'
import { type Eraser, recordsOf } from './session.ts'
import { withoutText } from './text.ts'

function textEraser(core: StoreCore, text: string): Eraser {
  const secret = new Secret(text)
  return {
    kind: 'text',
    isIn: (line) => secret.isIn(line),
    async erase(records, header) {
      let isInIdentifier = [header.id, header.cwd ?? ''].some((value) => secret.isIn(value))
      const erased = withoutText(records, secret, () => void (isInIdentifier = true))
      const { binary, ...result } = await withoutTextInBlobs(erased, secret, core.blobsOf(header))
      const unreached = [
        ...(isInIdentifier ? ['an id, a name or the working directory has the text, and those never change.'] : []),
        ...(binary > 0 ? ['a file that is not UTF-8 text has it; erase the message that the file came with.'] : []),
      ]
      return { ...result, unreached }
    },
  }
}

async function begin({ sessions: { core } }: Store, name: string, options: EraseOptions): Promise<StoreCore> {
  checkEraseOptions(name, options)
  core.pool.checkOpen()
  await core.live.flushAll()
  return core
}

/**
 * Puts a marker in the place of a text, in a session and in its forks, subagents and ancestors, with every copy that
 * the store made. It rejects unless all of that is done, and is then safe to run again.
 */
export async function eraseText(
  store: Store,
  id: string,
  text: string,
  options: EraseOptions = {},
): Promise<ErasureReport> {
  const core = await begin(store, 'eraseText', options)
  const eraser = textEraser(core, text)
  const { header } = await core.reader.peek(id)
  return runErasure(core, eraser, () => allRelativesOf(core, header), options)
}

/** As `eraseText`, in every session of a store or of a tenant's view. */
export async function eraseTextEverywhere(
  store: Store,
  text: string,
  options: EraseOptions = {},
): Promise<ErasureReport> {
  const core = await begin(store, 'eraseTextEverywhere', options)
  async function listIds(): Promise<string[]> {
    const { sessions, problems } = await core.persistence.scan(options.signal)
    // A session that cannot be listed is tried all the same, so that it is reported.
    return [
      ...new Set([...sessions.map(({ header }) => header.id), ...problems.flatMap(({ sessionId }) => sessionId ?? [])]),
    ]
  }
  return runErasure(core, textEraser(core, text), listIds, options)
}

/** As `eraseText`, for all of one message and the files that only it used. The id of a page's answer names all its steps. */
export async function eraseMessage(
  store: Store,
  id: string,
  messageIdOrSeq: string | number,
  options: EraseOptions = {},
): Promise<ErasureReport> {
  if (!isName(messageIdOrSeq) && !isUint(messageIdOrSeq))
    refuse(`a message is named by its id or its seq, not by ${quote(messageIdOrSeq)}`)
  const core = await begin(store, 'eraseMessage', options)
  const recordsIn = (session: string): Promise<Records> =>
    core.reader.withLog(session, async (log) =>
      recordsOf((await core.reader.read(log, { saveSnapshot: false })).timeline),
    )
  const [{ header }, own] = [await core.reader.peek(id), await recordsIn(id)]
  const target = targetIn(own, messageIdOrSeq)
  if (!target) throw new MessageNotFoundError(id, messageIdOrSeq)
  const quotations = new Quotations(eventsOfMessage(own, target))
  // A branch may have a copy of a relative's title that does not say which prompts it was made from.
  const titles = new Map<string, unknown[]>()
  for (const relative of await allRelativesOf(core, header)) {
    const records = await recordsIn(relative).catch(() => [])
    const made = titlesMadeFrom(records, eventsOfMessage(records, target))
    if (made.length > 0) titles.set(relative, made)
  }
  const eraser: Eraser = {
    kind: 'message',
    isIn: (line) => quotations.areIn(line),
    async erase(records, ofSession) {
      const found = eventsOfMessage(records, target)
      const erased = withoutTitles(withoutMessage(records, found), [...titles.values()].flat())
      return quotations.erasedFrom(erased, found, ofSession)
    },
  }
  // A run that follows a kill reads the message's text and those titles from these sessions, so they go last.
  return runErasure(core, eraser, () => allRelativesOf(core, header), options, [...titles.keys(), id])
}
