import { JsonlBackend, openLogFile } from './backends/jsonl/backend.ts'
import { folderAt, type OpenOptions, settingsFrom } from './options.ts'
import { Recorder } from './recorder/recorder.ts'
import type { Session } from './session/session.ts'
import type { SessionPersistence } from './store/persistence.ts'
import { SessionStore } from './store/session-store.ts'

/** An open store. */
export interface Turnlog extends AsyncDisposable {
  /** Where the store is. */
  readonly location: string
  readonly sessions: SessionStore
  readonly persistence: SessionPersistence
  /** Records turns into a live session. */
  recorder(session: Session): Recorder
  /** Stores what is waiting and releases every session. Rejects if anything could not be stored. */
  close(): Promise<void>
}

/** Opens a store: by default `TURNLOG_STORE`, then `~/.turnlog/sessions`. Nothing is created until an event is stored. */
export async function open(location?: string | URL, options: OpenOptions = {}): Promise<Turnlog> {
  const settings = settingsFrom(options)
  const backend = new JsonlBackend(folderAt(location), settings)
  const sessions = new SessionStore(backend, openLogFile, settings)
  const close = (): Promise<void> => sessions.close()
  return {
    location: backend.identity,
    sessions,
    persistence: sessions.persistence,
    recorder: (session) => new Recorder(session, () => sessions.flush(session)),
    close,
    [Symbol.asyncDispose]: close,
  }
}
