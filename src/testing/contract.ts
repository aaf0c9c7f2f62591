import type { StoreLocation } from '../location.ts'
import { open } from '../open.ts'
import { CAPABILITY_CHECKS } from './capability-checks.ts'
import { LOG_CHECKS } from './log-checks.ts'
import { MAINTENANCE_CHECKS } from './maintenance-checks.ts'
import { TENANT_CHECKS } from './tenant-checks.ts'

/** Makes an empty store, and gives a function that leads to it anew each time, as another process would. */
export type MakeStore = () => (() => StoreLocation) | Promise<() => StoreLocation>

export interface ContractCase {
  readonly name: string
  run(): Promise<void>
}

/** The cases that every backend must pass, for any test runner. Each makes a store of its own, and opens it twice. */
export function backendContract(makeStore: MakeStore): ContractCase[] {
  return Object.entries({ ...LOG_CHECKS, ...MAINTENANCE_CHECKS, ...CAPABILITY_CHECKS, ...TENANT_CHECKS }).map(
    ([name, check]) => ({
      name,
      async run() {
        const locate = await makeStore()
        const options = { lockWaitMs: 20, onWarning() {} }
        const logs = [await open(locate(), options), await open(locate(), options)] as const
        try {
          await check(...logs)
        } finally {
          await Promise.allSettled(logs.map((log) => log.close()))
        }
      },
    }),
  )
}
