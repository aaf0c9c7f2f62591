import { once } from 'node:events'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { codeOf } from '../events/errors.ts'
import type { Turnlog } from '../open.ts'
import { serveViewer, type Viewer, type ViewerOptions } from '../viewer/server.ts'
import { findRef, idInStore } from './names.ts'
import { flushOutput, print, printJson, tell } from './output.ts'
import { type CommonFlags, warnIfNoStore, withLocation } from './store.ts'

const USUAL_PORT = 8647

interface WebFlags extends CommonFlags {
  readonly port?: number
  readonly open: boolean
}

async function sessionNamed(log: Turnlog, name: string): Promise<ViewerOptions['session']> {
  const ref = await findRef(log, name)
  if (typeof ref === 'string') return { id: ref }
  const id = await idInStore(log, ref)
  if (id !== undefined) return { id }
  return { id: (await log.sessions.core.reader.open(ref)).header.id, file: resolve(ref.file) }
}

async function listen(log: Turnlog, session: ViewerOptions['session'], port: number | undefined): Promise<Viewer> {
  try {
    return await serveViewer(log, { port: port ?? USUAL_PORT, session })
  } catch (error) {
    if (codeOf(error) !== 'EADDRINUSE' && codeOf(error) !== 'EACCES') throw error
    if (port === undefined) return serveViewer(log, { port: 0, session })
    throw new Error(`port ${port} is taken or reserved; give another with --port, or --port 0 for any free one`)
  }
}

/** Other users can read a command line, so the browser is given a private file that leads to the address. */
async function openBrowser(url: string): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'turnlog-web-'))
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }))
  const file = join(folder, 'turnlog.html')
  writeFileSync(file, `<!doctype html><meta http-equiv="refresh" content="0; url=${url.replaceAll('&', '&amp;')}">`, {
    mode: 0o600,
  })
  await (await import('open')).default(file)
}

export function web(name: string | undefined, flags: WebFlags): Promise<void> {
  return withLocation(flags, async (log) => {
    if (name === undefined) await warnIfNoStore(log)
    const viewer = await listen(log, name === undefined ? undefined : await sessionNamed(log, name), flags.port)
    const stopped = Promise.race(['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => once(process, signal)))
    try {
      if (flags.json) printJson({ url: viewer.url })
      else print(viewer.url)
      flushOutput()
      tell(`showing ${log.location} at that address, until you press Ctrl-C`)
      if (flags.open)
        await openBrowser(viewer.url).catch(() => tell('no browser could be started; open the address yourself'))
      await stopped
    } finally {
      await viewer.close()
    }
  })
}
