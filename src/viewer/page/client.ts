import type { Answers, Progress } from '../api.ts'
import { type Parameters, queryOf } from './address.ts'

const TOKEN = 'turnlog.token'

/** Moves the token out of the address, so that a copied link or a screenshot does not carry it. */
export function takeToken(): void {
  const url = new URL(location.href)
  const token = url.searchParams.get('token')
  if (token === null) return
  localStorage.setItem(TOKEN, token)
  url.searchParams.delete('token')
  history.replaceState(null, '', url)
}

export class RequestError extends Error {
  /** 0 if the server did not answer. */
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

export interface Call {
  readonly signal?: AbortSignal
  onProgress?(progress: Progress): void
}

export async function request(name: string, parameters: Parameters, call: Call = {}): Promise<Response> {
  const headers = { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` }
  for (;;) {
    const response = await fetch(`/api/${name}?${queryOf(parameters)}`, { headers, signal: call.signal }).catch(() => {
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
