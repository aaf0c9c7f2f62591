// The data routes. Each reads its parameters, and leaves the work to a module of its own.
import { type Context, Hono } from 'hono'
import { SessionNotFoundError } from '../contract/errors.ts'
import { isBlobHash } from '../events/content.ts'
import { messageOf, quote, refuse, SessionValidationError, withoutPasswords } from '../events/errors.ts'
import { isSurfaceEvent } from '../events/event.ts'
import { blobsBeside } from '../maintenance/carry-blobs.ts'
import type { Turnlog } from '../open.ts'
import { snapshotOfLog } from '../projections/stored-snapshot.ts'
import { totalTokens } from '../projections/usage-unit.ts'
import { withStoreNamed } from '../projections/wording.ts'
import { SessionQueryError } from '../query/errors.ts'
import { linksOf, runsOf } from '../query/event-links.ts'
import { messageIn } from '../session/surface.ts'
import { problemFrom } from '../store/problems.ts'
import type { Answers } from './api.ts'
import { contentOf } from './content.ts'
import { eventsPage } from './events-page.ts'
import { listRequestIn, type SessionSource } from './list/request.ts'
import { messagesPage } from './messages-page.ts'
import { OpenLogs } from './open-logs.ts'
import { OutlinePending, Outlines } from './outlines.ts'
import { choiceIn, needed, numberIn, positionIn, type Query, seqIn, textIn } from './parameters.ts'
import { requestAt, requestView } from './request-view.ts'
import { furthestFrom } from './scan.ts'
import { Search } from './search.ts'
import { transcriptPage } from './transcript-page.ts'
import type { WatchedLog } from './watched-log.ts'

type Handlers = { [Name in keyof Answers]: (query: Query) => Promise<Answers[Name]> }

function statusOf(error: unknown): 400 | 404 | 422 | 500 {
  const code = error instanceof SessionQueryError ? error.code : ''
  if (error instanceof SessionNotFoundError || code.endsWith('NOT_FOUND')) return 404
  if (error instanceof SessionValidationError || /INVALID_|CURSOR/.test(code)) return 400
  return problemFrom('', error).kind === 'unreadable' ? 500 : 422
}

function answerFailure(error: Error, context: Context, location: string): Response {
  if (error instanceof OutlinePending) return context.json(error.progress, 202)
  return context.json({ error: withStoreNamed(withoutPasswords(messageOf(error)), location) }, statusOf(error))
}

export function dataRoutes(store: Turnlog, list: SessionSource, files: ReadonlyMap<string, string>): Hono {
  const logs = new OpenLogs(store.sessions.core.reader, files)
  const outlines = new Outlines(store.sessions.core.backend.cache)
  const location = withoutPasswords(store.location)
  const search = new Search(store)
  const withLog = <T>(query: Query, use: (log: WatchedLog) => Promise<T>): Promise<T> =>
    logs.with(needed(textIn(query, 'id'), 'id'), use)
  /** `lastSeq` is the furthest that the answer may look, where that is not the whole log. */
  const ofLog =
    <T>(answer: (log: WatchedLog, query: Query) => Promise<T>, lastSeq?: (query: Query) => number) =>
    (query: Query): Promise<T> =>
      withLog(query, (log) => log.reach(lastSeq?.(query) ?? Infinity).then(() => answer(log, query)))
  const ofPage = (query: Query): number => furthestFrom(positionIn(query))

  const handlers: Handlers = {
    server: async () => ({ indexing: search.indexing }),
    sessions: async (query) => ({ location, ...(await list.page(listRequestIn(query))) }),
    search(query) {
      const sessionId = textIn(query, 'id')
      if (files.has(sessionId!))
        refuse('a log file outside the store cannot be searched; "turnlog import" brings it in')
      return search.page({
        query: textIn(query, 'q') ?? '',
        sessionId,
        tenant: textIn(query, 'tenant'),
        cursor: textIn(query, 'cursor'),
      })
    },
    status: (query) => withLog(query, (log) => log.status(textIn(query, 'fingerprint'))),
    summary: ofLog(async ({ ref }) => {
      const { title, sessionStats, tokenUsage } = (await snapshotOfLog(store, ref)).values
      return { title: title ?? undefined, turns: sessionStats!.turns, tokens: totalTokens(tokenUsage!) }
    }),
    transcript: ofLog((log, query) => transcriptPage(log, positionIn(query)), ofPage),
    content: ofLog(async (log, query) => {
      const place = numberIn(query, 'place')
      if (place !== undefined)
        return contentOf((await requestAt(log, outlines, choiceIn(query))).messages[place]?.message, { isWhole: true })
      const event = await log.event(seqIn(query))
      return contentOf(isSurfaceEvent(event) ? messageIn(event) : undefined, { isWhole: true })
    }),
    request: ofLog((log, query) => requestView(log, outlines, choiceIn(query))),
    messages: ofLog((log, query) => messagesPage(log, outlines, choiceIn(query), positionIn(query))),
    steps: ofLog(async (log, query) => {
      const { outline, progress } = await outlines.advance(log)
      const from = numberIn(query, 'from') ?? 0
      return { from, steps: outline.steps.slice(from), progress }
    }),
    events: ofLog(
      (log, query) => eventsPage(log, positionIn(query), query.getAll('type'), numberIn(query, 'also')),
      ofPage,
    ),
    types: ofLog(async (log) => (await outlines.ready(log)).typeCounts),
    event: ofLog(async (log, query) => ({ json: JSON.stringify(await log.event(seqIn(query))) })),
    links: ofLog(async (log, query) => {
      const { links } = await outlines.ready(log)
      const event = await log.event(seqIn(query))
      return { ...linksOf(links, event.seq), cited: runsOf(isSurfaceEvent(event) ? (event.sourceEventSeqs ?? []) : []) }
    }),
  }

  const routes = new Hono().onError((error, context) => answerFailure(error, context, location))
  for (const [name, answer] of Object.entries(handlers))
    routes.get(`/${name}`, async (context) => context.json(await answer(new URL(context.req.url).searchParams)))

  // Never with its own media type, so that a stored page or SVG cannot run as ours.
  return routes.get('/blob', async (context) => {
    const { id = '', hash = '' } = context.req.query()
    if (!isBlobHash(hash)) refuse(`${quote(hash)} is not the hash of a blob`)
    const file = files.get(id)
    const bytes = await (file === undefined ? store.blobs : blobsBeside(file, store.blobs)).get({ $blob: hash })
    if (!bytes) return context.json({ error: 'the store does not have this file' }, 404)
    const headers = { 'Content-Type': 'application/octet-stream', 'Content-Disposition': 'attachment' }
    return context.body(bytes as Uint8Array<ArrayBuffer>, 200, headers)
  })
}
