import * as z from 'zod/mini'
import english from 'zod/v4/locales/en.js'
import { messageOf, quote, refuse } from './errors.ts'
import { isName, isObject } from './json.ts'
import { isRowType } from './packed-rows.ts'
import { PAYLOADS } from './payloads.ts'

/** Known types whose payload is any JSON object. */
export const OPEN_PAYLOAD_TYPES = [
  'agent-preset/selected',
  'agent/inbox/spliced',
  'approval/asked',
  'approval/decided',
  'approval/policy',
  'command/done',
  'command/run',
  'goal/change',
  'hook/invoked',
  'hook/result',
  'permission/preset',
  'plan/mode',
  'sandbox/mode',
  'schedule/change',
  'subagent/descriptor',
  'team/member',
  'team/message/delivered',
  'team/message/queued',
  'team/task',
  'tool-workflow/agent-end',
  'tool-workflow/agent-start',
  'tool-workflow/run-end',
  'tool-workflow/run-start',
  'tool/code-dispatch',
  'tool/code-dispatch-start',
  'web/deepseek-search-llm-request',
] as const
export type OpenPayloadType = (typeof OPEN_PAYLOAD_TYPES)[number]

export const KNOWN_SESSION_EVENT_TYPES: ReadonlySet<string> = new Set([...Object.keys(PAYLOADS), ...OPEN_PAYLOAD_TYPES])

/** An ignorable event whose payload is `{ set }`: a value for each label that changes, or `null` for one that goes. */
export const LABELS_EVENT = 'turnlog/labels'

/** An ignorable event, `{ provider, model, usage }`, for a request that left no message to hold its usage. */
export const USAGE_EVENT: string = 'turnlog/usage'

/** An ignorable event, `{ turn, callId, approved, reason? }`: a person's verdict on a call. */
export const APPROVAL_EVENT: string = 'turnlog/approval'

/** An ignorable event, `{ reason }`, which says why the next event replaces messages. */
export const REPLACEMENT_EVENT: string = 'turnlog/replacement'

/** An ignorable event, `{ provider, model, tokens?, standing?, cure? }`: what that model's refusals have taught the session. */
export const LIMITS_EVENT: string = 'turnlog/model-limits'

/** An ignorable event, `{ prompts, files }`: the next answer was made without these prompts, and the files of these prompts or calls. */
export const LEFT_OUT_EVENT: string = 'turnlog/left-out'

/** An ignorable event, `{ results? }`: guardrails have to pass the next step's text, or its results too, before it is shown. */
export const GUARDED_EVENT: string = 'turnlog/guarded'

/**
 * An ignorable event, `{ from, restores? }`: the messages from that seq up to this event are taken back. With `restores`, the
 * seq of an earlier such event, the conversation is again as it was before that one.
 */
export const REWIND_EVENT: string = 'turnlog/rewind'

/** An ignorable event, `{}`: the user stopped the latest turn, so nothing is to continue it. */
export const STOP_EVENT: string = 'turnlog/stop'

/** An ignorable event, `{ messageId, value, comment? }`, which names the message that the next `feedback/record` is about. */
export const RATING_EVENT: string = 'turnlog/rating'

/** An ignorable event, `{ turn }`, in a turn that a draining process closed for another to finish. */
export const HANDOVER_EVENT: string = 'turnlog/handover'

/** An ignorable event, `{ turn, attempt }`: a watcher is about to have this interrupted turn continued. With `gaveUp`, it is not. */
export const ATTEMPT_EVENT: string = 'turnlog/recovery-attempt'

/** An ignorable event, `{ turn, attempts }`, that begins a turn which continues the interrupted one with that number. */
export const RECOVERY_EVENT: string = 'turnlog/recovery'

/** An ignorable event that holds what a page was shown of an answer. */
export const UI_EVENT: string = 'turnlog/ui'

/** An ignorable event that follows a prompt which has metadata, or parts that its stored message cannot give back. */
export const UI_PROMPT_EVENT: string = 'turnlog/ui-prompt'

/** An ignorable event, `{ parts }`: the AI SDK's own parts for the calls that await approval, which may be signed. */
export const APPROVALS: string = 'turnlog/approvals'

/** An ignorable event whose `state` is a blob: the Agents SDK's saved state of a run that awaits approval. */
export const PAUSED_EVENT: string = 'turnlog/paused-run'

/** An ignorable event, `{ format, messageIds, template }`: how the messages before it were laid out when they were imported. */
export const IMPORTED_EVENT: string = 'turnlog/imported'

/** An ignorable event, `{ kind, seqs }`: a text or a message was erased from these events. */
export const ERASURE_EVENT: string = 'turnlog/erasure'

/** Types of early format-0 logs that nothing can interpret now. */
export const isRetiredType = (type: string): boolean => type === 'request/header-delta' || type === 'mode/set'

/** Names that mean something else on loading, so that no new event may have one. */
export const isReservedType = (type: string): boolean =>
  isRowType(type) || isRetiredType(type) || type === 'steering/message'

export interface EventTypeOptions {
  /** Checks each payload on append. Any schema with a `parse` that throws will do; its result is not used. */
  readonly schema?: { parse(data: unknown): unknown }
  /** Whether a program that does not know the type may still load the session. Default: true. */
  readonly ignorable?: boolean
}

const registered = new Map<string, EventTypeOptions[]>()

/** Lets this process append and load a plugin's event type. Returns a function that undoes it. */
export function registerEventType(type: string, options: EventTypeOptions = {}): () => void {
  if (!isName(type)) refuse('an event type must be a non-empty string')
  if (KNOWN_SESSION_EVENT_TYPES.has(type) || isReservedType(type)) refuse(`event type ${quote(type)} is built in`)
  const registration = { ...options }
  registered.set(type, [...(registered.get(type) ?? []), registration])
  return () => {
    registered.set(type, registered.get(type)?.filter((other) => other !== registration) ?? [])
  }
}

export const registrationOf = (type: string): EventTypeOptions | undefined => registered.get(type)?.at(-1)

function describeIssue(issue: z.core.$ZodIssue, path: string): string {
  const place = path + issue.path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('')
  // The first branch of an open union holds the known variants, and so the useful complaint.
  const inner = issue.code === 'invalid_union' ? issue.errors[0]?.[0] : undefined
  return inner ? describeIssue(inner, place) : `${place}: ${issue.message}`
}

/** What is wrong with a value, with the path from `name`; `undefined` if nothing is. */
export function faultIn(schema: z.ZodMiniType, value: unknown, name: string): string | undefined {
  if (z.validate(schema, value)) return undefined
  // The language is given here, because Zod's setting for it is global and belongs to the application.
  return describeIssue(z.safeParse(schema, value, { error: english().localeError }).error!.issues[0]!, name)
}

export function checkPayload(type: string, data: unknown): void {
  if (!KNOWN_SESSION_EVENT_TYPES.has(type)) {
    try {
      registrationOf(type)?.schema?.parse(data)
    } catch (error) {
      refuse(`data does not fit the registered schema: ${messageOf(error)}`)
    }
    return
  }
  if (!isObject(data)) refuse('data must be an object')
  const schema = (PAYLOADS as Record<string, { schema: z.ZodMiniType } | undefined>)[type]?.schema
  const fault = schema && faultIn(schema, data, 'data')
  if (fault) refuse(fault)
}
