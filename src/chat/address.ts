import type { RevealOptions } from '../conversation/page/derived-chunks.ts'
import type { SessionHeader } from '../events/header.ts'
import type { Turnlog } from '../open.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import type { Watcher } from '../recovery/watcher.ts'
import type { ChatRunOptions } from './chat-run.ts'
import { noSuchChat } from './request-error.ts'

export interface ChatOptions extends ChatRunOptions, RevealOptions {
  /** The most that `respond` takes of a request's body, as JSON. Default: 20 MiB. */
  readonly maxBodyBytes?: number
}

export const MAX_BODY_BYTES = 20 * 1024 * 1024

/** One chat of one store, with the options that it was given. */
export interface ChatAddress extends RevealOptions {
  readonly files: Pick<SessionFiles, 'get'>
  readonly log: Turnlog
  readonly id: string
  readonly runOptions: ChatRunOptions
  readonly maxBodyBytes: number
  /** Given by `chatRoutes`: where it is mounted, and the watcher that continues its turns. */
  readonly route?: string
  readonly watcher?: Watcher
}

/** A subagent's session belongs to the user's tenant, but it is the application's own work and no chat of the user's. */
export function checkServed({ route }: ChatAddress, { origin }: SessionHeader): void {
  if (route !== undefined && origin === 'subagent') throw noSuchChat()
}

export function addressOf(log: Turnlog, id: string, options: ChatOptions): ChatAddress {
  const { sendReasoning, redactToolErrors, maxBodyBytes = MAX_BODY_BYTES, ...runOptions } = options
  return {
    log,
    id,
    runOptions,
    maxBodyBytes,
    sendReasoning,
    redactToolErrors,
    files: { get: (ref) => log.blobs.get(ref) },
  }
}
