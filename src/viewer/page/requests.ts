// Hooks that ask the server.
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Answers, Progress } from '../api.ts'
import { type Parameters, queryOf } from './address.ts'
import { get, isConnectionError, statusOf } from './client.ts'

export interface Loaded<Data> {
  readonly data?: Data
  readonly error?: Error
  readonly progress?: Progress
  /** `data` is still the answer to earlier parameters. */
  readonly isStale?: boolean
}

/**
 * Asks again when `news` changes, but never before the last answer has come, nor within `pauseMs` of it. If the server or
 * its store cannot be reached, it keeps the last answer and goes on trying.
 */
export function useAnswer<Name extends keyof Answers>(
  name: Name,
  parameters: Parameters,
  news?: unknown,
  pauseMs = 0,
): Loaded<Answers[Name]> {
  const key = `${name}?${queryOf(parameters)}`
  const [loaded, setLoaded] = useState<Loaded<Answers[Name]> & { key?: string }>({})
  const wake = useRef<() => void>(undefined)
  useLayoutEffect(() => wake.current?.(), [news])
  useTask(
    async (signal) => {
      const onProgress = (progress: Progress): void => setLoaded((before) => ({ ...before, progress }))
      while (!signal.aborted) {
        const woken = new Promise<void>((resolve) => (wake.current = resolve))
        const result = await get(name, parameters, { signal, onProgress }).then(
          (data) => ({ data }),
          (error: Error) => ({ error }),
        )
        const isTransient = 'error' in result && (isConnectionError(result.error) || statusOf(result.error) === 500)
        if (!signal.aborted)
          setLoaded((before) => ({ data: isTransient && before.key === key ? before.data : undefined, ...result, key }))
        await (isTransient ? sleep(RETRY_MS) : Promise.all([woken, sleep(pauseMs)]))
      }
    },
    [key],
  )
  return { ...loaded, isStale: loaded.key !== key }
}

export const sleep = (milliseconds: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, milliseconds))

/** Starts work at once, and aborts it when the inputs change or the component goes. */
export function useTask(work: (signal: AbortSignal) => Promise<void>, inputs: unknown[]): void {
  useLayoutEffect(() => {
    const controller = new AbortController()
    void work(controller.signal)
    return () => controller.abort()
  }, inputs)
}

export const RETRY_MS = 1000

/**
 * Calls `look` again after the pause that it gives, and gives its last failure. Asking holds no connection open, of
 * which a browser allows six for all its tabs. A hidden tab asks nothing after its first look.
 */
export function usePoll(look: (signal: AbortSignal) => Promise<number>, inputs: unknown[]): Error | undefined {
  const [error, setError] = useState<Error>()
  useTask(async (signal) => {
    while (!signal.aborted) {
      let pause = RETRY_MS
      try {
        pause = await look(signal)
        setError(undefined)
      } catch (failure) {
        if (!signal.aborted) setError(failure as Error)
      }
      await sleep(pause)
      if (document.hidden)
        await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }))
    }
  }, inputs)
  return error
}
