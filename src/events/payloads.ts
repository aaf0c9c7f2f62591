// Each payload is defined here once. That gives its type, its check on append, and its entry in docs/events.md.
import * as z from 'zod'
import * as shapes from './shapes.ts'
import { json, name, ordinal, uint } from './shapes.ts'

const inStep = { turn: ordinal, step: ordinal }
const route = { provider: name, model: name }
const seqs = z.array(uint)
const compaction = { compactionId: name, sourceCommandId: z.string().optional() }
const shadowed = {
  shadowedRange: z.object({ start: uint, end: uint }),
  shadowedSeqs: seqs,
  shadowedTokenCount: z.number(),
}

export const PAYLOADS = {
  'turn/start': z.object({ turn: ordinal }).describe('Opens a turn. Turns count up from 1 and never overlap.'),
  'turn/end': z
    .object({ turn: ordinal, reason: shapes.turnEndReason })
    .describe('Closes the open turn. It takes no other keys. Crash recovery is what writes `interrupted`.'),
  'step/start': z
    .object(inStep)
    .describe('Opens a step: one model call and its tool calls. Steps count up from 1 in each turn.'),
  'step/end': z.object(inStep).describe('Closes the open step, even if a call has no result.'),
  'user/message': shapes.userMessage.describe(
    'A prompt, or context that a program supplied; `source` tells which. The payload is the message itself.',
  ),
  'assistant/chunk': z
    .object({ ...inStep, chunk: shapes.streamChunk })
    .describe('One piece of the model’s stream. The model never sees it again.'),
  'assistant/message': z
    .object({
      ...inStep,
      message: shapes.assistantMessage,
      usage: shapes.usage.optional(),
      interrupted: z.literal(true).optional(),
    })
    .describe('The model’s answer, citing its chunks. `interrupted` marks what was kept of a cancelled one.'),
  'tool/call': z
    .object({ ...inStep, callId: name, name: z.string(), arguments: z.string() })
    .describe('A tool is about to run. `arguments` is the model’s text, which need not be valid JSON.'),
  'tool/result': z
    .object({
      ...inStep,
      message: shapes.toolResultMessage,
      error: z.object({ name: z.string(), code: z.string() }).optional(),
      meta: json.optional(),
    })
    .describe('The outcome of a call in the same step. Only a `TOOL_NOT_STARTED` error needs no `tool/call`.'),
  'todo/write': z
    .object({
      todos: z.array(z.object({ content: z.string(), status: z.enum(['pending', 'in_progress', 'completed']) })),
    })
    .describe('The whole to-do list. It stands inside a turn.'),
  'request/header': z
    .object({ header: shapes.requestHeader, reason: z.enum(['initial', 'resume', 'change']) })
    .describe('The model, system prompt and tools of the requests from here on. It stands inside a turn.'),
  'request/context': z
    .object({ ...route, contextWindow: z.number().optional() })
    .describe('The size of the model’s context window from here on. It stands inside a turn.'),
  'session/end-seed': z.object({}).describe('Marks where a resumed or forked session came alive.'),
  'session/title': z
    .object({
      title: name,
      messageSeqs: seqs,
      source: z.discriminatedUnion('kind', [
        z.object({ kind: z.literal(['fallback', 'user']) }),
        z.object({ kind: z.literal('provider'), provider: name, model: z.object(route).optional() }),
      ]),
    })
    .refine((data) => (data.source.kind === 'user') === (data.messageSeqs.length === 0), {
      path: ['messageSeqs'],
      error: 'must be empty for a title that a user gave, and only then',
    })
    .describe('The title from here on. `messageSeqs` names the prompts behind it, and is empty for a user’s own.'),
  'session/title-llm-request': z
    .object({
      titleProvider: name,
      messageSeqs: seqs,
      route: z.object(route),
      system: z.string(),
      messages: z.array(shapes.message),
      maxTokens: z.number(),
    })
    .describe('A request for a title, logged before it is sent.'),
  'feedback/record': z
    .object({ text: name.refine((text) => text === text.trim(), 'must not start or end with white space') })
    .describe('A user’s feedback on the session, trimmed.'),
  'llm/retry': z
    .object({
      retryId: name,
      ...inStep,
      provider: name,
      mode: z.enum(['normal', 'always']),
      policyKey: z.string(),
      retry: ordinal,
      maxRetries: uint.optional(),
      delayMs: z.number(),
      failure: shapes.failure,
    })
    .refine((data) => (data.mode === 'normal') === (data.maxRetries !== undefined), {
      path: ['maxRetries'],
      error: 'must be given in mode "normal", and only then',
    })
    .describe('A failed request will be sent again. Mode `normal` has `maxRetries`; mode `always` has none.'),
  'llm/retry-started': z
    .object({ retryId: name, ...inStep, retry: ordinal })
    .describe('The wait before a retry is over.'),
  'compaction/start': z
    .object({ ...compaction, turn: ordinal.nullable() })
    .describe('A compaction begins. `turn` is null between turns.'),
  'compaction/summary': z
    .object({
      ...compaction,
      summary: z.array(shapes.block),
      ...shadowed,
      provider: z.string(),
      model: z.string(),
      maxTokens: z.number().optional(),
      usage: shapes.usage.optional(),
      rawOutput: z.array(shapes.block).optional(),
      llmStreamCall: z.literal(true).optional(),
    })
    .refine((data) => !data.llmStreamCall || data.rawOutput !== undefined, {
      path: ['rawOutput'],
      error: 'must be given with llmStreamCall',
    })
    .describe('The summary and what it stands for. The replacing `user/message` comes next.'),
  'compaction/end': z
    .object({ ...compaction, turn: ordinal.nullable(), error: z.string().optional() })
    .describe('The compaction is over; with `error`, it failed.'),
  'compaction/prune': z.object(shadowed).describe('Describes the rewrite of a `tool/result` that comes next.'),
}

export type CorePayloads = { [Type in keyof typeof PAYLOADS]: z.infer<(typeof PAYLOADS)[Type]> }
