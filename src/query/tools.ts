import * as z from 'zod/mini'
import { fieldsOf, type JsonObject } from '../events/json.ts'
import { faultIn } from '../events/vocabulary.ts'
import { Session } from '../session/session.ts'
import { queryError, SessionQueryError } from './errors.ts'
import type { SessionQuery } from './query.ts'
import { type ToolName, toolSchemas } from './tool-arguments.ts'
import { ToolCall } from './tool-calls.ts'

/** A tool as a plain definition, which any framework can take. */
export interface SessionTool {
  readonly name: string
  readonly description: string
  /** A JSON Schema. */
  readonly parameters: JsonObject
  /** Checks its input, and resolves to plain text. A failure's message is fit for the model to read. */
  execute(input: unknown, context?: { readonly signal?: AbortSignal }): Promise<string>
}

export interface SessionToolOptions {
  /** Default: 100. */
  readonly maxSearchResults?: number
  /** Default: 30,000. */
  readonly searchTimeoutMs?: number
}

const DESCRIPTIONS: Record<ToolName, string> = {
  session_search:
    'Search the other sessions of this working directory. Gives each matching session with its best event.',
  session_event_search:
    'Search the events of one session, including those that compaction has taken out of the context.',
  session_trace: 'List the sessions that a session was forked or delegated from, and those that came from it.',
  session_event_trace: 'Show what an event cites, what cites it, what it replaced and what replaced it.',
  session_event_read: 'Read one event in full, as JSON, with a line on each neighbour that you ask for.',
}

/** The store's own messages may name paths and other sessions, so these codes get fixed words. */
const WORDING: Readonly<Record<string, string>> = {
  SESSION_NOT_FOUND: 'There is no such session in this working directory.',
  INVALID_LINEAGE: 'The parents of that session form a loop.',
  INVALID_SURFACE: 'That session is damaged.',
  CORRUPT_SESSION: 'That session is damaged.',
  PERSISTENCE_FAILED: 'The sessions could not be read.',
  INDEX_FAILED: 'The search index is not available.',
  SEARCH_DISABLED: 'Search is turned off.',
  ABORTED: 'The search was cancelled or took too long.',
}

function forModel(error: unknown): SessionQueryError {
  const cause = error instanceof SessionQueryError ? error.code.replace('SESSION_QUERY_', '') : ''
  if (['', 'INVALID_CONFIG', 'SOURCE_CONFLICT'].includes(cause))
    return queryError('TOOL_FAILED', 'The session tool failed.', error)
  const { message, code } = error as SessionQueryError
  return new SessionQueryError(WORDING[cause] ?? message, code, { cause: error })
}

/** The five tools that let a model search and read sessions: its own, and those of its tenant with the identical `cwd`. */
export function sessionTools(
  store: SessionQuery,
  caller: Session | { readonly cwd?: string } = {},
  options: SessionToolOptions = {},
): SessionTool[] {
  const { maxSearchResults = 100, searchTimeoutMs = 30_000 } = options
  const session = caller instanceof Session ? caller : undefined
  const { query, tenant } = store.forCaller(session?.header)
  const scope = { session, tenant, cwd: caller instanceof Session ? caller.header.cwd : caller.cwd }
  return Object.entries(toolSchemas()).map(([key, schema]) => {
    const name = key as ToolName
    const { $schema: _, ...parameters } = z.toJSONSchema(schema)
    const execute: SessionTool['execute'] = async (given, context) => {
      // Some models send null for each argument that they leave out.
      const input = Object.fromEntries(Object.entries(fieldsOf(given)).filter(([, value]) => value !== null))
      const fault = faultIn(schema, input, 'arguments')
      if (fault) throw queryError(fault.startsWith('arguments.query') ? 'INVALID_QUERY' : 'INVALID_FILTER', fault)
      const signal = AbortSignal.any([
        AbortSignal.timeout(searchTimeoutMs),
        ...(context?.signal ? [context.signal] : []),
      ])
      try {
        return await new ToolCall(query, scope, maxSearchResults, signal)[name](input as never)
      } catch (error) {
        context?.signal?.throwIfAborted()
        throw forModel(signal.aborted ? queryError('ABORTED', '', error) : error)
      }
    }
    return { name, description: DESCRIPTIONS[name], parameters: parameters as JsonObject, execute }
  })
}
