// The parts of a dsh application that the adapter meets. They are described here so that none has to be installed.
import type { Context } from '@deepseek-ai/cordis'
import type { StreamChunk } from '../../events/shapes.ts'
import type { Session } from '../../session/session.ts'

export interface Agent {
  readonly id: string
  readonly session: Session
}

export interface LlmRequest {
  readonly sessionId?: string
  readonly purpose?: string
}

export interface ToolExecution {
  readonly agent?: Agent
  /** Set for a call that another tool made. */
  readonly parent?: unknown
  readonly signal: AbortSignal
}

interface Host {
  on(name: string, listener: (...args: never[]) => unknown): unknown
  readonly llm: { stream(request: object): AsyncIterable<StreamChunk> }
  readonly tools: { register(definition: object): () => void }
}

export const hostOf = (ctx: Context): Host => ctx as unknown as Host
