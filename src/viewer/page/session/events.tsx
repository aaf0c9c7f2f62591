import type { VNode } from 'preact'
import { go, hrefOf, numberIn } from '../address.ts'
import { get } from '../client.ts'
import { count } from '../format.ts'
import { Bar, Empty } from '../parts/states.tsx'
import { useAnswer } from '../requests.ts'
import { EventView } from './event.tsx'
import { LogFeed } from './log-feed.tsx'
import type { ViewProps } from './view.ts'

const TYPES_PAUSE_MS = 1000

function TypeFilter({ id, news, chosen }: ViewProps & { chosen: string[] }): VNode {
  const { data, progress } = useAnswer('types', { id }, news, TYPES_PAUSE_MS)
  const counts = new Map([
    ...chosen.filter((type) => type !== '*').map((type) => [type, undefined] as const),
    ...(data ?? []),
  ])
  const chip = (label: string, isPressed: boolean, type: string[], total?: number): VNode => (
    <button class="chip" aria-pressed={isPressed} onClick={() => go(hrefOf({ session: id, view: 'events', type }))}>
      {label} {total !== undefined && <span>{count(total)}</span>}
    </button>
  )
  const toggled = (type: string): string[] =>
    chosen.includes(type)
      ? chosen.filter((other) => other !== type)
      : [...chosen.filter((other) => other !== '*'), type]
  return (
    <div class="chips" role="group" aria-label="Event types">
      {chip('All but chunks', chosen.length === 0, [])}
      {chip('All', chosen.includes('*'), ['*'])}
      {[...counts.keys()].sort().map((type) => chip(type, chosen.includes(type), toggled(type), counts.get(type)))}
      {progress && <Bar progress={progress} />}
    </div>
  )
}

export function Events(props: ViewProps): VNode {
  const { id, address } = props
  const type = address.query.getAll('type')
  const also = numberIn(address, 'at')
  return (
    <div class="split events">
      <TypeFilter {...props} chosen={type} />
      <div class="pane">
        <LogFeed
          {...props}
          label="Events"
          view={{ session: id, view: 'events', type }}
          load={(position) => get('events', { id, type, also, ...position })}
          keyOf={({ seq }) => seq}
          seqsOf={({ seq }) => [seq]}
          row={(event, target) => <EventView id={id} event={event} isTarget={target !== undefined} />}
          empty={<Empty heading="No such events" />}
        />
      </div>
    </div>
  )
}
