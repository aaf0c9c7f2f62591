import { open, type Turnlog } from '../open.ts'
import { tell } from './output.ts'

export interface CommonFlags {
  readonly store?: string
  readonly json?: boolean
}

export async function withStore<T>({ store }: CommonFlags, use: (log: Turnlog) => Promise<T>): Promise<T> {
  const log = await open(store, { onWarning: ({ message }) => tell(message), telemetry: { mode: 'DISABLED' } })
  try {
    return await use(log)
  } finally {
    await log.close()
  }
}
