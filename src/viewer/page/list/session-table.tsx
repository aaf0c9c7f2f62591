import type { VNode } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import type { SessionRow } from '../../api.ts'
import { useKeys } from '../hooks.ts'
import { focusedRow, Rows } from '../parts/rows.tsx'
import { ROW_HEIGHT, SessionRowView } from './session-row.tsx'
import { treeOf } from './tree.ts'

const left = { top: 0, folded: new Set<string>() }

export function SessionTable({ sessions }: { sessions: readonly SessionRow[] }): VNode {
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
      <Rows label="Sessions" count={rows.length} height={ROW_HEIGHT} row={row} place={left} />
    </>
  )
}
