// Reading a request that may come from anyone.
import { messageOf } from '../../events/errors.ts'
import { type Fields, isObject } from '../../events/json.ts'
import { badRequest, RequestError, tooLarge } from '../request-error.ts'

/**
 * A page on another site can make a browser POST with the user's cookies, but only as a form or as plain text. For JSON
 * and for the other methods, the browser first asks this server, which does not allow it.
 */
export function checkNotForgeable({ method, headers }: Request): void {
  const isJson = /^application\/json\s*(;|$)/i.test(headers.get('content-type') ?? '')
  if (method === 'POST' && !isJson && headers.get('sec-fetch-site') !== 'same-origin')
    throw new RequestError(415, 'not_json', 'send a POST with the content type application/json')
}

/** It stops reading at the limit, whatever length the request declares. */
export async function jsonBodyOf({ body, headers }: Request, limit: number): Promise<Fields> {
  if (Number(headers.get('content-length')) > limit) throw tooLarge(limit)
  const pieces: Uint8Array[] = []
  let length = 0
  for await (const piece of body ?? []) {
    if ((length += piece.length) > limit) throw tooLarge(limit)
    pieces.push(piece)
  }
  let parsed: unknown
  try {
    parsed = JSON.parse(new TextDecoder().decode(Buffer.concat(pieces)))
  } catch (error) {
    badRequest(`the body is not JSON: ${messageOf(error)}`)
  }
  return isObject(parsed) ? parsed : badRequest('the body must be a JSON object')
}

/** The decoded segments of the path after the base, or `undefined` if the path is not under it. */
export function segmentsAfter(basePath: string, { pathname }: URL): string[] | undefined {
  const [base, path] = [basePath, pathname].map((each) => each.split('/').filter(Boolean)) as [string[], string[]]
  if (base.some((segment, index) => path[index] !== segment)) return undefined
  try {
    return path.slice(base.length).map(decodeURIComponent)
  } catch {
    return badRequest('the path is not validly encoded')
  }
}

export function numberIn(query: URLSearchParams, name: string): number | undefined {
  const given = query.get(name)
  if (given === null) return undefined
  return /^\d{1,15}$/.test(given) ? Number(given) : badRequest(`${name} must be a whole number`)
}

export const textIn = (body: Fields, name: string): string =>
  typeof body[name] === 'string' ? body[name] : badRequest(`body.${name} must be a string`)

/** One user's data must not be kept by a cache that others share. */
export const json = (value: unknown, status = 200): Response =>
  Response.json(value, { status, headers: { 'cache-control': 'no-store' } })

export const noContent = (): Response => new Response(null, { status: 204, headers: { 'cache-control': 'no-store' } })
