// Tells what a provider's error means for the request: it may work later, it is too long, or it is refused as it stands.
import { messageOf } from '../events/errors.ts'
import { type Fields, fieldsOf } from '../events/json.ts'

/** An `outage` says nothing about the request's content, so it changes nothing. */
export type ErrorKind = 'outage' | 'too-long' | 'refusal'

/** These statuses are about the account, or say to send the same request later. */
const NOT_ABOUT_CONTENT = new Set([401, 402, 408, 409, 425, 429])
/** Some providers report an empty account or a wrong key with 400 or 403. */
const ABOUT_ACCOUNT =
  /credit balance|insufficient[ _](credits?|balance|funds|quota)|billing[ _](details|account|hard|not)|(invalid|incorrect|missing)[ _](x-)?api[ _-]key|api[ _]key[ _](is )?(not valid|invalid|expired)/i
const TOO_LONG =
  /context[ _-](length|window|size|limit)|(prompt|input|request|conversation) (is )?too (long|large)|request_too_large|too many (input )?tokens|exceeds the maximum number of tokens|maximum prompt length|too large for model|reduce the length of/i
/** The errors with which the frameworks' own packages refuse a request before they send it. */
const REFUSED_BY_PACKAGE =
  /^(AI_(Unsupported\w+|Invalid(Prompt|DataContent|Argument)Error|DownloadError|NoSuchProviderReferenceError)|UserError)$/

const buildFailures = new WeakSet<object>()

/** Runs the work that builds a request. Whatever it throws counts as a refusal, because the next request would fail alike. */
export const whileBuilding = <T>(building: Promise<T>): Promise<T> =>
  building.catch((error: unknown) => {
    if (error instanceof Object) buildFailures.add(error)
    throw error
  })

/**
 * The objects in which an error may have its details, outermost first. After several tries, the AI SDK throws an error that
 * holds the last one. An error inside a 200 response has its own status in the response's body.
 */
export function detailsOf(error: unknown): Fields[] {
  const outer = fieldsOf(fieldsOf(error).lastError ?? fieldsOf(error).failure ?? error)
  const data = fieldsOf(outer.data)
  return [outer, outer.error, fieldsOf(outer.response).error, data, data.error].map(fieldsOf)
}

const isErrorStatus = (value: unknown): boolean => /^[45]\d\d$/.test(String(value))

export function statusOf(error: unknown): number | undefined {
  const details = detailsOf(error)
  const given = ['status', 'statusCode', 'status_code', 'code'].flatMap((key) => details.map((each) => each[key]))
  const status = given.find(isErrorStatus)
  return status === undefined ? undefined : Number(status)
}

const wordsOf = (error: unknown): string =>
  [messageOf(error), ...detailsOf(error).flatMap(({ code, type, message }) => [code, type, message])]
    .filter((each) => typeof each === 'string')
    .join(' ')

export function kindOf(error: unknown): ErrorKind {
  const details = detailsOf(error)
  const [status, words] = [statusOf(error), wordsOf(error)]
  if (error instanceof Object && buildFailures.has(error)) return 'refusal'
  if (details.some(({ isRetryable }) => isRetryable === true) || ABOUT_ACCOUNT.test(words)) return 'outage'
  if (status !== undefined && (status >= 500 || NOT_ABOUT_CONTENT.has(status))) return 'outage'
  if (status === 413 || TOO_LONG.test(words)) return 'too-long'
  const isRefused = REFUSED_BY_PACKAGE.test(String(details[0]!.name)) || /\binvalid_request/.test(words)
  return status !== undefined || isRefused ? 'refusal' : 'outage'
}

/** If the error states the request's tokens and the model's limit, the share of the request that would fit. */
export function shareThatFits(error: unknown): number | undefined {
  const words = wordsOf(error)
  const [, before, after] = /(\d{4,}) maximum|maximum[a-z (]{0,40}(\d{4,})/i.exec(words) ?? []
  const limit = Number(before ?? after)
  const size = Math.max(...Array.from(words.matchAll(/\b(\d{4,8})(?: tokens|\) exceeds)/g), ([, each]) => Number(each)))
  // The room that was asked for the answer counts toward the limit, and no summary makes it smaller.
  const output = Number(/(\d+) (?:in|for) the (?:completion|output)/.exec(words)?.[1] ?? 0)
  return size > limit ? Math.max(0, (limit - output) / (size - output)) : undefined
}
