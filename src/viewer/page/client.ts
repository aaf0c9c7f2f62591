import type { Answers, Progress } from '../api.ts'
import { type Parameters, queryOf } from './address.ts'
import { forgetPlaces } from './places.ts'

const TOKEN = 'turnlog.token'

/** From the address. It is stored only once it has worked, so that an old address cannot lock the other tabs out. */
let offeredToken: string | null = null
/** Each run of the server has its own, so another token means another server, and maybe another store. */
let workingToken: string | undefined

/** Moves the token out of the address, so that a copied link or a screenshot does not carry it. */
export function takeToken(): void {
  const url = new URL(location.href)
  offeredToken = url.searchParams.get('token')
  url.searchParams.delete('token')
  history.replaceState(history.state, '', url)
}

async function fetchWithToken(path: string, signal: AbortSignal | undefined): Promise<Response> {
  const token = offeredToken ?? localStorage.getItem(TOKEN) ?? ''
  const wasOffered = offeredToken !== null
  const response = await fetch(path, { headers: { Authorization: `Bearer ${token}` }, signal })
  if (wasOffered && response.status !== 401) localStorage.setItem(TOKEN, token)
  offeredToken = null
  if (response.status === 401) return wasOffered ? fetchWithToken(path, signal) : response
  if ((workingToken ??= token) === token) return response
  forgetPlaces()
  location.reload()
  return new Promise(() => {})
}

export class RequestError extends Error {
  /** 0 if the server did not answer. */
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

export const statusOf = (error: Error | undefined): number | undefined =>
  error instanceof RequestError ? error.status : undefined

/** Whether it is about reaching the server, and not about what was asked. */
export const isConnectionError = (error: Error | undefined): boolean => statusOf(error) === 0 || statusOf(error) === 401

export interface Call {
  readonly signal?: AbortSignal
  onProgress?(progress: Progress): void
}

export async function request(name: string, parameters: Parameters, call: Call = {}): Promise<Response> {
  for (;;) {
    const response = await fetchWithToken(`/api/${name}?${queryOf(parameters)}`, call.signal).catch(() => {
      throw new RequestError(
        0,
        'Is "turnlog web" still running? If you started it again, open the address that it printed.',
      )
    })
    if (!response.ok) throw new RequestError(response.status, ((await response.json()) as { error: string }).error)
    if (response.status !== 202) return response
    const progress = (await response.json()) as Progress
    call.onProgress?.(progress)
  }
}

export const get = async <Name extends keyof Answers>(
  name: Name,
  parameters: Parameters,
  call?: Call,
): Promise<Answers[Name]> => (await request(name, parameters, call)).json() as Promise<Answers[Name]>
