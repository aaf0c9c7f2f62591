import type { DerivedCache } from '../../contract/derived-cache.ts'
import type { Scope } from '../../contract/scope.ts'
import { fieldsOf } from '../../events/json.ts'

/** A tenant's values are stored with its name, so that a view can tell them from others' without a look at any log. */
export function cacheIn(cache: DerivedCache, scope: Scope | undefined): DerivedCache {
  function visible(stored: unknown): unknown {
    const { $tenant: tenant, value } = fieldsOf(stored)
    if (scope && scope.tenant !== tenant) return undefined
    return tenant === undefined ? stored : value
  }
  return {
    read: async (kind, ids) => (await cache.read(kind, ids)).map(visible),
    readNow: (kind, id) => visible(cache.readNow?.(kind, id)),
    write(kind, log, value) {
      const { tenant } = log.header
      return cache.write(kind, log, tenant === undefined ? value : { $tenant: tenant, value })
    },
    clear: (id) => cache.clear(id),
  }
}
