import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { getRequestListener } from '@hono/node-server'
import { Hono } from 'hono'
import type { Turnlog } from '../open.ts'
import { needsToken, ownPageOnly, strictHeaders } from './access.ts'
import { ListedStore } from './list/listed-store.ts'
import { PagedStore } from './list/paged-store.ts'
import { dataRoutes } from './routes.ts'

/** The build puts these beside the bundle. They hold nothing from a store, so they need no token. */
const PAGE_FILES = [
  ['/', 'index.html', 'text/html'],
  ['/page.js', 'page.js', 'text/javascript'],
  ['/page.css', 'page.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
] as const

export interface ViewerOptions {
  readonly port: number
  /** The session to open at, with its file if that is not in the store. */
  readonly session?: { readonly id: string; readonly file?: string }
}

export interface Viewer {
  /** With the token. */
  readonly url: string
  close(): Promise<void>
}

/** Serves a store, for reading only, on 127.0.0.1. */
export async function serveViewer(store: Turnlog, { port, session }: ViewerOptions): Promise<Viewer> {
  const token = randomBytes(24).toString('hex')
  const closing = new AbortController()
  const list = store.sessions.core.backend.summaries ? new PagedStore(store) : new ListedStore(store, closing.signal)
  const files = new Map(session?.file === undefined ? [] : [[session.id, session.file]])

  const app = new Hono().use(strictHeaders, ownPageOnly)
  app.use('/api/*', needsToken(token)).route('/api', dataRoutes(store, list, files))
  for (const [path, name, type] of PAGE_FILES) {
    const text = await readFile(new URL(`page/${name}`, import.meta.url), 'utf8')
    app.get(path, (context) => context.body(text, 200, { 'Content-Type': `${type}; charset=utf-8` }))
  }

  const server = createServer(getRequestListener(app.fetch)).listen(port, '127.0.0.1')
  await once(server, 'listening')
  const close = async (): Promise<void> => {
    closing.abort()
    server.close().closeAllConnections()
    await once(server, 'close')
  }
  if (!session) await list.start().catch((error: unknown) => close().then(() => Promise.reject(error)))
  const query = new URLSearchParams({ ...(session && { session: session.id }), token })
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/?${query}`, close }
}
