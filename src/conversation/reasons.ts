// Why a message was replaced in the model's context, and what each other reader shows of it from then on.
import { isDeepStrictEqual } from 'node:util'
import { blocksOf } from '../events/content.ts'
import type { SurfaceEvent } from '../events/event.ts'
import { fieldsOf } from '../events/json.ts'
import type { AssistantMessage, Message } from '../events/shapes.ts'
import { messageIn } from '../session/surface.ts'

/** The page includes the `ui` export. `export` is an export in a provider's format. */
export type Reader = 'page' | 'export' | 'search'

/** Where the replacement is empty, a reader that shows the replacement shows nothing. */
type Row = Readonly<Record<Reader, 'original' | 'replacement'>> & {
  /** A transcript always has the original. Then it has the replacement too, or this note if the replacement is empty. */
  readonly transcript: string
}

const ORIGINAL = { page: 'original', export: 'original', search: 'original' } as const
const REPLACEMENT = { page: 'replacement', export: 'replacement', search: 'replacement' } as const
const OUT_OF_SIGHT = 'Earlier messages were taken out of the model’s sight'

export const REASONS = {
  summary: { ...ORIGINAL, transcript: 'Earlier messages were summarised' },
  shortened: { ...ORIGINAL, transcript: 'A message was shortened, so that the provider takes the request' },
  clear: { ...ORIGINAL, transcript: OUT_OF_SIGHT },
  unknown: { ...ORIGINAL, transcript: OUT_OF_SIGHT },
  refused: { ...ORIGINAL, export: 'replacement', transcript: 'The prompt failed, and the model no longer sees it' },
  'input-guardrail': { ...ORIGINAL, export: 'replacement', transcript: 'A guardrail blocked the prompt' },
  guardrail: { ...REPLACEMENT, transcript: 'The answer did not pass its guardrails, and is kept from the user' },
  rewind: { ...REPLACEMENT, transcript: 'Messages were taken back' },
  pop: { ...REPLACEMENT, transcript: 'The last item was taken back' },
  stop: { ...REPLACEMENT, transcript: 'The user stopped the answer before any of it was shown' },
  repeat: { ...REPLACEMENT, transcript: 'The prompt was sent again, and the model sees only the later one' },
  recovery: { ...REPLACEMENT, transcript: 'The stand-in for a result was withdrawn, so that the call can be settled' },
  correction: { ...REPLACEMENT, transcript: 'A message was corrected' },
} as const satisfies Record<string, Row>

export type Reason = keyof typeof REASONS

export const isReason = (value: unknown): value is Reason => typeof value === 'string' && Object.hasOwn(REASONS, value)

/** The provider of an answer that is to be sent as text and calls alone, whoever made it. */
export const NO_PROVIDER = 'turnlog'

/** A marker is an empty answer, which is how the format replaces messages by nothing. */
export const markerSource = (model: 'retraction' | 'rewind'): AssistantMessage['source'] => ({
  kind: 'model',
  provider: NO_PROVIDER,
  model,
})

const isMarker = ({ source }: Message, model: string): boolean =>
  source.kind === 'model' && source.provider === NO_PROVIDER && source.model === model

export const isRewindMarker = (message: Message): boolean => isMarker(message, 'rewind')
export const isRetraction = (message: Message): boolean => isMarker(message, 'retraction')

export const isSummary = ({ source }: Message): boolean =>
  source.kind === 'plugin' && (source.compactionId !== undefined || source.plugin === 'compact')

/** Where in the log a replacement stands, and what it replaces. */
export interface ReplacementContext {
  readonly place: 'between-turns' | 'before-steps' | 'in-step' | 'after-steps'
  /** The number of the open step. */
  readonly step: unknown
  readonly turn: unknown
  /** As many of the replaced messages as the reader has seen. */
  readonly replaced: readonly SurfaceEvent[]
}

function reasonOfRetraction({ sourceEventSeqs = [] }: SurfaceEvent, { place, replaced }: ReplacementContext): Reason {
  const first = replaced[0]?.type
  if (place === 'between-turns') return sourceEventSeqs.length === 1 || replaced.length === 1 ? 'pop' : 'clear'
  if (place === 'after-steps') return first === 'user/message' ? 'input-guardrail' : 'guardrail'
  if (first === 'tool/result') return 'recovery'
  if (first === 'user/message') return place === 'before-steps' ? 'repeat' : 'refused'
  return 'unknown'
}

const callsIn = (event: SurfaceEvent): unknown[] =>
  blocksOf(messageIn(event)).filter(({ type }) => type === 'tool-call')

/** The reason of a replacement that no event names. Earlier releases and other programs write such replacements. */
export function inferReason(event: SurfaceEvent, context: ReplacementContext): Reason {
  const message = messageIn(event)
  const [original] = context.replaced
  if (isSummary(message)) return 'summary'
  if (isRewindMarker(message)) return 'rewind'
  if (isRetraction(message)) return reasonOfRetraction(event, context)
  if (original?.type !== event.type || context.replaced.length > 1) return 'unknown'
  const [before, after] = [fieldsOf(original.data), fieldsOf(event.data)]
  if (event.type === 'user/message') return 'shortened'
  // A result is corrected in its own step, and shortened only for a later step's request.
  if (event.type === 'tool/result')
    return context.place === 'in-step' && before.turn === context.turn && before.step === context.step
      ? 'correction'
      : 'shortened'
  if (after.interrupted === true && before.interrupted !== true) return 'stop'
  if (!isDeepStrictEqual(callsIn(original), callsIn(event))) return 'correction'
  return message.id === messageIn(original).id ? 'shortened' : 'unknown'
}
