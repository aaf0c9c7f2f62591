import { randomBytes } from 'node:crypto'
import type { Letter } from '../contract/mailbox.ts'
import type { SessionHeader } from '../events/header.ts'
import type { Edit } from './edit.ts'

/** A sender waits for far less than this, so an older letter is from one that has died. It allows for wrong clocks. */
const EXPIRY_MS = 10 * 60_000
const TIME_DIGITS = 12

interface Body {
  readonly createdAt: number
  readonly tenant?: string
  readonly edit: Edit
}

export const letterTo = ({ id, createdAt, tenant }: SessionHeader, edit: Edit): Letter => ({
  token: Date.now().toString(16).padStart(TIME_DIGITS, '0') + randomBytes(10).toString('hex'),
  sessionId: id,
  body: JSON.stringify({ createdAt, tenant, edit } satisfies Body),
})

export const hasExpired = ({ token }: Letter): boolean =>
  Date.now() - Number.parseInt(token.slice(0, TIME_DIGITS), 16) > EXPIRY_MS

/** The letter's edit, if it is meant for this very session and not for an earlier one that had its id. */
export function editFor(header: SessionHeader, letter: Letter): Edit | undefined {
  if (letter.sessionId !== header.id || hasExpired(letter)) return undefined
  const { createdAt, tenant, edit } = JSON.parse(letter.body) as Body
  return createdAt === header.createdAt && tenant === header.tenant ? edit : undefined
}
