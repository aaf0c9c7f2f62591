import { createHash } from 'node:crypto'
import type { Scope } from '../../contract/scope.ts'
import { quote, refuse } from '../../events/errors.ts'
import type { SessionMeta } from '../../events/header.ts'

/** With no scope, everything is in it. */
export const isIn = (scope: Scope | undefined, { tenant }: Pick<SessionMeta, 'tenant'>): boolean =>
  scope === undefined || scope.tenant === tenant

/** The scope that a header names. One with no tenant names none, because the operator may open any session. */
export const scopeOf = (header: SessionMeta | undefined): Scope | undefined =>
  header?.tenant === undefined ? undefined : { tenant: header.tenant }

/** Gives a new session its scope's tenant. */
export function stamped<Meta extends SessionMeta>(scope: Scope | undefined, meta: Meta): Meta {
  if (!scope || isIn(scope, meta)) return meta
  if (meta.tenant !== undefined)
    refuse(`this is the view of tenant ${quote(scope.tenant)}; it cannot store another's session`)
  return { ...meta, tenant: scope.tenant }
}

/** Stands for a tenant in names and file names. The hash differs from that of ids, so that no id can share its start. */
export const tenantKeyOf = (tenant: string | undefined): string =>
  tenant === undefined ? '' : createHash('sha512').update(tenant).digest('hex').slice(0, 32)

/** For a call that would reach every tenant. */
export function checkIsOperator(scope: Scope | undefined, call: string): void {
  if (scope) refuse(`${call} affects every tenant, so call it on the store and not on a tenant's view`)
}
