// Reads and checks a request's query string.
import { quote, refuse } from '../events/errors.ts'
import type { Position } from './api.ts'
import type { StepChoice } from './request-view.ts'

export type Query = URLSearchParams

export const textIn = (query: Query, name: string): string | undefined => query.get(name) ?? undefined
export const needed = <T>(value: T | undefined, name: string): T => value ?? refuse(`give the parameter ${name}`)

export function numberIn(query: Query, name: string): number | undefined {
  const text = textIn(query, name)
  if (text !== undefined && !/^\d{1,15}$/.test(text)) refuse(`${name} must be a whole number, not ${quote(text)}`)
  return text === undefined ? undefined : Number(text)
}

export const seqIn = (query: Query): number => needed(numberIn(query, 'seq'), 'seq')
export const choiceIn = (query: Query): StepChoice => ({ step: numberIn(query, 'step'), at: numberIn(query, 'at') })

export function positionIn(query: Query): Position {
  const before = numberIn(query, 'before')
  return before === undefined ? { from: numberIn(query, 'from') ?? 0 } : { before }
}
