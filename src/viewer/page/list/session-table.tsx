import type { VNode } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { useKeys } from '../hooks.ts'
import { focusedRow, Rows } from '../parts/rows.tsx'
import type { Bookmark } from '../places.ts'
import { ROW_HEIGHT, SessionRowView } from './session-row.tsx'
import { treeOf } from './tree.ts'
import type { Sessions } from './use-sessions.ts'

/** How many rows are loaded past the last in sight. */
export const ROWS_AHEAD = 100

/** It outlives the list's page, so that coming back finds the same families folded. */
const left = { folded: new Set<string>() }

export function SessionTable({ list, bookmark }: { list: Sessions; bookmark: Bookmark }): VNode {
  const { sessions, hasMore, want } = list
  const [folded, setFolded] = useState(left.folded)
  const rows = useMemo(() => treeOf(sessions, folded), [sessions, folded])
  const fold = (index: number | undefined, isFolded: boolean): void => {
    const row = rows[index ?? -1]
    if (!row?.childCount) return
    left.folded = new Set(folded)
    left.folded[isFolded ? 'add' : 'delete'](row.session.id)
    setFolded(left.folded)
  }
  useKeys({ ArrowLeft: () => fold(focusedRow(), true), ArrowRight: () => fold(focusedRow(), false) })

  const row = (index: number): VNode => {
    const isFolded = folded.has(rows[index]!.session.id)
    return <SessionRowView {...rows[index]!} isFolded={isFolded} onToggle={() => fold(index, !isFolded)} />
  }
  return (
    <>
      <div class="headings columns" aria-hidden>
        <span class="name">Title</span>
        <span class="project">Project</span>
        <span>State</span>
        <span class="when">Last activity</span>
        <span class="tokens">Tokens</span>
      </div>
      <Rows
        label="Sessions"
        count={rows.length}
        height={ROW_HEIGHT}
        row={row}
        keyOf={(index) => rows[index]!.session.id}
        bookmark={bookmark}
        isGrowing={hasMore || !!list.counts?.unread}
        onScrollTo={(first, last) => want(rows[first]?.session.id, sessions.length - rows.length + last + ROWS_AHEAD)}
      />
    </>
  )
}
