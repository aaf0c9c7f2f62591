// The arguments of the model-facing tools. Each schema gives both the check and the JSON Schema that the model reads.
import * as z from 'zod/mini'
import { AVAILABILITIES, SURFACES } from './filters.ts'

// oxlint-disable-next-line typescript/explicit-function-return-type
export function toolSchemas() {
  const about = <Schema extends z.ZodMiniType>(schema: Schema, text: string): Schema => schema.check(z.describe(text))
  const optional = <Schema extends z.ZodMiniType>(schema: Schema, text: string): z.ZodMiniOptional<Schema> =>
    z.optional(about(schema, text))
  const list = <Item extends z.ZodMiniType>(item: Item): z.ZodMiniArray<Item> => z.array(item).check(z.minLength(1))
  const uint = z.int().check(z.nonnegative())
  const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/
  const time = z
    .string()
    .check(
      z.refine(
        (text) => ISO_TIME.test(text) && !Number.isNaN(Date.parse(text)),
        'must be ISO 8601 with Z or an offset',
      ),
    )
  const when = (what: string): z.ZodMiniOptional<typeof time> =>
    optional(time, `${what}, in ISO 8601 with Z or an offset.`)

  const query = about(z.string(), 'Words that must all be in one event, in any order. "A phrase" and prefix* work.')
  const session_id = optional(z.string(), 'Default: the current session.')
  const seq = about(uint, 'The number of the event.')
  const types = optional(list(z.string()), 'Only these event types, such as user/message or tool/result.')
  const surfaces = optional(
    list(z.enum(SURFACES)),
    'current: in the context now; shadowed: compacted away; log-only: never in it.',
  )
  const [seqFrom, seqTo] = [optional(uint, 'The first event number.'), optional(uint, 'The last event number.')]
  return {
    session_search: z.strictObject({
      query,
      session_ids: optional(list(z.string()), 'Only these sessions.'),
      created_at_from: when('Sessions created at or after this'),
      created_at_to: when('Sessions created at or before this'),
      parent_session_ids: optional(list(z.string()), 'Only children of these sessions.'),
      include_root_sessions: optional(
        z.boolean(),
        'Adds sessions with no parent to parent_session_ids; alone, it selects only those.',
      ),
      availability: optional(list(z.enum(AVAILABILITIES)), 'Only sessions that are live here, or stored.'),
      event_seq_from: seqFrom,
      event_seq_to: seqTo,
      event_time_from: when('Events at or after this'),
      event_time_to: when('Events at or before this'),
      event_types: types,
      event_surfaces: surfaces,
    }),
    session_event_search: z.strictObject({
      query,
      session_id,
      seq_from: seqFrom,
      seq_to: seqTo,
      time_from: when('Events at or after this'),
      time_to: when('Events at or before this'),
      event_types: types,
      surfaces,
    }),
    session_trace: z.strictObject({ session_id }),
    session_event_trace: z.strictObject({ seq, session_id }),
    session_event_read: z.strictObject({
      seq,
      session_id,
      before: optional(uint, 'How many earlier events to summarise.'),
      after: optional(uint, 'How many later events to summarise.'),
    }),
  }
}

export type ToolSchemas = ReturnType<typeof toolSchemas>
export type ToolName = keyof ToolSchemas
export type ToolInput<Name extends ToolName> = z.infer<ToolSchemas[Name]>
