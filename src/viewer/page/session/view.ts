import { createContext } from 'preact'
import type { SessionStatus } from '../../api.ts'
import type { Address } from '../address.ts'

/** What each of a session's four views is given. */
export interface ViewProps {
  readonly id: string
  readonly status: SessionStatus
  /** Changes whenever the session does. */
  readonly news: string
  readonly address: Address
}

/** A view's `news`, for a part of a row, which is otherwise drawn only once. */
export const News = createContext('')
