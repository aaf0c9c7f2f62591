import type { VNode } from 'preact'
import { hrefOf } from '../address.ts'
import { counted, dayAndTime, roughly } from '../format.ts'
import { useTitle } from '../hooks.ts'
import { StateBadge } from '../parts/states.tsx'
import { useAnswer } from '../requests.ts'
import type { ViewProps } from './view.ts'

const SUMMARY_PAUSE_MS = 2000

export function SessionHeading({ id, status: { header, state }, news }: ViewProps): VNode {
  const { data } = useAnswer('summary', { id }, news, SUMMARY_PAUSE_MS)
  const { cwd, createdAt, parentSession, origin, tenant } = header
  const title = data?.title ?? id
  useTitle(title)
  return (
    <div class="heading">
      <div class="line">
        <h1>
          <bdi>{title}</bdi>
        </h1>
        {state ? <StateBadge state={state} /> : <span class="badge">reading</span>}
      </div>
      <div class="facts">
        <bdi class="id">{id}</bdi>
        {parentSession !== undefined && (
          <span>
            {origin === 'subagent' ? 'subagent' : 'fork'} of{' '}
            <a href={hrefOf({ session: parentSession })}>{parentSession}</a>
          </span>
        )}
        {tenant !== undefined && <a href={hrefOf({ tenant })}>tenant {tenant}</a>}
        {cwd && <a href={hrefOf({ project: cwd })}>{cwd}</a>}
        <span>{dayAndTime(createdAt)}</span>
        {!!data?.turns && <span>{counted(data.turns, 'turn')}</span>}
        {!!data?.tokens && <span>{roughly(data.tokens)} tokens</span>}
      </div>
    </div>
  )
}
