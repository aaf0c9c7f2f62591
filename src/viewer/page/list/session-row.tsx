import type { VNode } from 'preact'
import { hrefOf } from '../address.ts'
import { counted, dayAndTime, roughly } from '../format.ts'
import { StateBadge } from '../parts/states.tsx'
import type { TreeRow } from './tree.ts'

export const ROW_HEIGHT = 54
const DEEPEST_INDENT = 6

const projectName = (cwd: string): string => cwd.split(/[/\\]/).findLast(Boolean) ?? cwd

interface RowProps extends TreeRow {
  readonly isFolded?: boolean
  onToggle?(): void
}

export function SessionRowView({ session, depth, childCount, isFolded, onToggle }: RowProps): VNode {
  const { id, title, cwd, tenant, labels = {}, parent, isSubagent, state, cause, lastActivity, tokens } = session
  return (
    <div class="session-row columns" data-key={`session ${id}`}>
      <div class="name" style={{ '--depth': Math.min(depth, DEEPEST_INDENT) }}>
        {childCount > 0 ? (
          <button
            class="twist"
            aria-expanded={!isFolded}
            aria-label={`${counted(childCount, 'session')} from this one`}
            onClick={onToggle}
          />
        ) : (
          <span class={depth > 0 ? 'branch' : 'leaf'} />
        )}
        <a href={hrefOf({ session: id })}>
          <span class="line">
            <bdi class="title">{title ?? id}</bdi>
            {(isSubagent || parent !== undefined) && <span class="tag">{isSubagent ? 'subagent' : 'fork'}</span>}
            {isFolded && <span class="tag">+{childCount}</span>}
          </span>
          {cause ? (
            <bdi class="cause" title={cause}>
              {cause}
            </bdi>
          ) : (
            <span class="facts">
              {title !== undefined && <bdi class="id">{id}</bdi>}
              {tenant !== undefined && <bdi class="tenant">tenant {tenant}</bdi>}
              {Object.entries(labels).map((entry) => (
                <bdi>{entry.join('=')}</bdi>
              ))}
            </span>
          )}
        </a>
      </div>
      <bdi class="project" title={cwd}>
        {cwd && projectName(cwd)}
      </bdi>
      <span>{state && <StateBadge state={state} />}</span>
      <span class="when">{lastActivity !== undefined && dayAndTime(lastActivity)}</span>
      <span class="tokens" title={tokens ? counted(tokens, 'token') : undefined}>
        {tokens ? roughly(tokens) : ''}
      </span>
    </div>
  )
}
