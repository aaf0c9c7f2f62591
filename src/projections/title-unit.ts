import { textOf } from '../events/content.ts'
import { restoredFrom, type SessionEvent, type SessionEventMap } from '../events/event.ts'
import { fieldsOf, isName } from '../events/json.ts'
import type { ProjectionUnit } from './unit.ts'
import { fallbackTitle, normaliseTitle } from './normalise-title.ts'

/** The state keeps this much of the first prompt, so that it does not depend on the settings. */
export const MOST_FALLBACK_BYTES = 1024

export type TitleSnapshot = SessionEventMap['session/title'] & { readonly eventSeq: number; readonly updatedAt: number }

export interface Prompt {
  readonly seq: number
  readonly text: string
  /** Set on the answer that stands in for a first prompt with only files. */
  readonly isAnswer?: boolean
}

export interface TitleState {
  readonly stored: TitleSnapshot | null
  readonly firstPrompt: (Prompt & { readonly time: number }) | null
}

export interface FallbackOptions {
  readonly fallbackMaxWords: number
  readonly fallbackMaxBytes: number
}

declare module './unit.ts' {
  interface ProjectionValues {
    title: string | null
  }
}

/** A person's message with some visible text. */
export function promptIn(event: SessionEvent): Prompt | undefined {
  if (event.type !== 'user/message' || event.data.source.kind !== 'user') return undefined
  if (restoredFrom(event) !== undefined) return undefined
  const text = textOf(event.data)
  return normaliseTitle(text, 4) ? { seq: event.seq, text } : undefined
}

function titleIn(event: SessionEvent): TitleSnapshot | undefined {
  if (event.type !== 'session/title' || !isName(fieldsOf(event.data).title)) return undefined
  return { ...event.data, eventSeq: event.seq, updatedAt: event.time }
}

/** The latest title that the events store. */
export function foldSessionTitle(events: readonly SessionEvent[]): TitleSnapshot | undefined {
  const last = events.findLast(titleIn)
  return last && titleIn(last)
}

/** The title that the first prompt gives. It is not an event, so `eventSeq` is the prompt's. */
export function fallbackOf({ firstPrompt }: TitleState, options: FallbackOptions): TitleSnapshot | undefined {
  const title = firstPrompt && fallbackTitle(firstPrompt.text, options.fallbackMaxWords, options.fallbackMaxBytes)
  if (!title) return undefined
  const { seq, time } = firstPrompt
  return { title, messageSeqs: [seq], source: { kind: 'fallback' }, eventSeq: seq, updatedAt: time }
}

export const titleOf = (state: TitleState, options: FallbackOptions): TitleSnapshot | undefined =>
  structuredClone(state.stored) ?? fallbackOf(state, options)

export const titleTextOf = (state: TitleState, options: FallbackOptions): string | null =>
  (state.stored ?? fallbackOf(state, options))?.title ?? null

export const titleUnit = (options: FallbackOptions): ProjectionUnit<TitleState> => ({
  ...titleStateUnit,
  view: (state) => titleTextOf(state, options),
})

/** The state does not depend on the settings, so processes with different ones can share it. */
export const titleStateUnit: ProjectionUnit<TitleState> = {
  key: 'title',
  stateVersion: 1,
  types: ['user/message', 'session/title'],
  init: () => ({ stored: null, firstPrompt: null }),
  apply(state, event) {
    const stored = titleIn(event)
    if (stored) return { ...state, stored }
    const prompt = state.firstPrompt ? undefined : promptIn(event)
    if (!prompt) return state
    return {
      ...state,
      firstPrompt: { seq: prompt.seq, text: normaliseTitle(prompt.text, MOST_FALLBACK_BYTES), time: event.time },
    }
  },
}
