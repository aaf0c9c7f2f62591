import { resolve, win32 } from 'node:path'
import type { Turnlog } from '../open.ts'
import type { SessionFilter } from '../query/filters.ts'
import { findId } from './names.ts'
import type { CommonFlags } from './store.ts'

export interface SelectionFlags extends CommonFlags {
  readonly cwd?: string
  readonly parent?: string
}

export async function sessionFilters(log: Turnlog, { cwd, parent }: SelectionFlags): Promise<SessionFilter[]> {
  const filters: SessionFilter[] = []
  if (cwd !== undefined)
    filters.push({ kind: 'cwd', values: win32.isAbsolute(cwd) ? [cwd, resolve(cwd)] : [resolve(cwd)] })
  if (parent !== undefined) filters.push({ kind: 'parent', values: [await findId(log, parent)] })
  return filters
}
