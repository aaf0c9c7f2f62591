// Each payload is defined here once. That gives its type, its check on append, and its entry in docs/events.md.
import * as z from 'zod/mini'
import * as shapes from './shapes.ts'
import { json, name, ordinal, uint } from './shapes.ts'

const inStep = { turn: ordinal, step: ordinal }
const route = { provider: name, model: name }
const seqs = z.array(uint)
const compaction = { compactionId: name, sourceCommandId: z.optional(z.string()) }
const shadowed = {
  shadowedRange: z.object({ start: uint, end: uint }),
  shadowedSeqs: seqs,
  shadowedTokenCount: z.number(),
}

export const PAYLOADS = {
  'turn/start': {
    about: 'Opens a turn. Turns count up from 1 and never overlap.',
    schema: z.object({ turn: ordinal }),
  },
  'turn/end': {
    about: 'Closes the open turn. It takes no other keys. Crash recovery is what writes `interrupted`.',
    schema: z.object({ turn: ordinal, reason: shapes.turnEndReason }),
  },
  'step/start': {
    about: 'Opens a step: one model call and its tool calls. Steps count up from 1 in each turn.',
    schema: z.object(inStep),
  },
  'step/end': {
    about: 'Closes the open step, even if a call has no result.',
    schema: z.object(inStep),
  },
  'user/message': {
    about: 'A prompt, or context that a program supplied; `source` tells which. The payload is the message itself.',
    schema: shapes.userMessage,
  },
  'assistant/chunk': {
    about: 'One piece of the model’s stream. The model never sees it again.',
    schema: z.object({ ...inStep, chunk: shapes.streamChunk }),
  },
  'assistant/message': {
    about: 'The model’s answer, citing its chunks. `interrupted` marks what was kept of a cancelled one.',
    schema: z.object({
      ...inStep,
      message: shapes.assistantMessage,
      usage: z.optional(shapes.usage),
      interrupted: z.optional(z.literal(true)),
    }),
  },
  'tool/call': {
    about: 'A tool is about to run. `arguments` is the model’s text, which need not be valid JSON.',
    schema: z.object({ ...inStep, callId: name, name: z.string(), arguments: z.string() }),
  },
  'tool/result': {
    about:
      'The outcome of a call in the same step. A `TOOL_NOT_STARTED` error needs no `tool/call`, and a `TOOL_OUTCOME_UNKNOWN` one may cite an earlier step’s.',
    schema: z.object({
      ...inStep,
      message: shapes.toolResultMessage,
      error: z.optional(z.object({ name: z.string(), code: z.string() })),
      meta: z.optional(json),
    }),
  },
  'todo/write': {
    about: 'The whole to-do list. It stands inside a turn.',
    schema: z.object({
      todos: z.array(z.object({ content: z.string(), status: z.enum(['pending', 'in_progress', 'completed']) })),
    }),
  },
  'request/header': {
    about: 'The model, system prompt and tools of the requests from here on. It stands inside a turn.',
    schema: z.object({ header: shapes.requestHeader, reason: z.enum(['initial', 'resume', 'change']) }),
  },
  'request/context': {
    about: 'The size of the model’s context window from here on. It stands inside a turn.',
    schema: z.object({ ...route, contextWindow: z.optional(z.number()) }),
  },
  'session/end-seed': {
    about: 'Marks where a resumed or forked session came alive.',
    schema: z.object({}),
  },
  'session/title': {
    about: 'The title from here on. `messageSeqs` names the prompts behind it, and is empty for a user’s own.',
    schema: z
      .object({
        title: name,
        messageSeqs: seqs,
        source: z.discriminatedUnion('kind', [
          z.object({ kind: z.literal(['fallback', 'user']) }),
          z.object({ kind: z.literal('provider'), provider: name, model: z.optional(z.object(route)) }),
        ]),
      })
      .check(
        z.refine((data) => (data.source.kind === 'user') === (data.messageSeqs.length === 0), {
          path: ['messageSeqs'],
          error: 'must be empty for a title that a user gave, and only then',
        }),
      ),
  },
  'session/title-llm-request': {
    about: 'A request for a title, logged before it is sent.',
    schema: z.object({
      titleProvider: name,
      messageSeqs: seqs,
      route: z.object(route),
      system: z.string(),
      messages: z.array(shapes.message),
      maxTokens: z.number(),
    }),
  },
  'feedback/record': {
    about: 'A user’s feedback on the session, trimmed.',
    schema: z.object({
      text: name.check(z.refine((text) => text === text.trim(), 'must not start or end with white space')),
    }),
  },
  'llm/retry': {
    about: 'A failed request will be sent again. Mode `normal` has `maxRetries`; mode `always` has none.',
    schema: z
      .object({
        retryId: name,
        ...inStep,
        provider: name,
        mode: z.enum(['normal', 'always']),
        policyKey: z.string(),
        retry: ordinal,
        maxRetries: z.optional(uint),
        delayMs: z.number(),
        failure: shapes.failure,
      })
      .check(
        z.refine((data) => (data.mode === 'normal') === (data.maxRetries !== undefined), {
          path: ['maxRetries'],
          error: 'must be given in mode "normal", and only then',
        }),
      ),
  },
  'llm/retry-started': {
    about: 'The wait before a retry is over.',
    schema: z.object({ retryId: name, ...inStep, retry: ordinal }),
  },
  'compaction/start': {
    about: 'A compaction begins. `turn` is null between turns.',
    schema: z.object({ ...compaction, turn: z.nullable(ordinal) }),
  },
  'compaction/summary': {
    about: 'The summary and what it stands for. The replacing `user/message` comes next.',
    schema: z
      .object({
        ...compaction,
        summary: z.array(shapes.block),
        ...shadowed,
        provider: z.string(),
        model: z.string(),
        maxTokens: z.optional(z.number()),
        usage: z.optional(shapes.usage),
        rawOutput: z.optional(z.array(shapes.block)),
        llmStreamCall: z.optional(z.literal(true)),
      })
      .check(
        z.refine((data) => !data.llmStreamCall || data.rawOutput !== undefined, {
          path: ['rawOutput'],
          error: 'must be given with llmStreamCall',
        }),
      ),
  },
  'compaction/end': {
    about: 'The compaction is over; with `error`, it failed.',
    schema: z.object({ ...compaction, turn: z.nullable(ordinal), error: z.optional(z.string()) }),
  },
  'compaction/prune': {
    about: 'Describes the rewrite of a `tool/result` that comes next.',
    schema: z.object(shadowed),
  },
}

export type CorePayloads = { [Type in keyof typeof PAYLOADS]: z.infer<(typeof PAYLOADS)[Type]['schema']> }
