// What a framework provides, so that `chat/` can serve a page with it.
import type { RevealOptions } from '../conversation/page/derived-chunks.ts'
import type { UiChunk } from '../conversation/page/protocol.ts'
import type { PageTurn } from './page-turn.ts'
import type { UiResponseInit } from './sse-response.ts'
import type { BufferedWriter } from './writer.ts'

export interface TurnFailure {
  readonly error: unknown
}

/** A turn that has begun. */
export interface Answering {
  readonly stream: ReadableStream<UiChunk>
  /** Resolves once the turn is stored. It never rejects, because the page is told of a failure. */
  readonly ended: Promise<TurnFailure | undefined>
}

/** An agent with its options, ready to answer one request. */
export interface Driver extends RevealOptions {
  readonly abortSignal?: AbortSignal
  readonly responseInit?: UiResponseInit
  readonly generateMessageId?: () => string
  /** Calls `turn.record()` or `turn.derive()`, and then runs the agent in `turn.run`. Resolves once the turn has begun. */
  answer(turn: PageTurn): Promise<Answering>
}

export interface DriverContext {
  readonly writer: BufferedWriter
  /** Of the prompt that is being answered. */
  readonly metadata: unknown
}

/** A function is called only if a turn is going to run, and before anything is stored. */
export type DriverSource = Driver | ((context: DriverContext) => Promise<Driver>)
