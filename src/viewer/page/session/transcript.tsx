import type { VNode } from 'preact'
import type { EndEntry, Entry } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { get } from '../client.ts'
import { Empty } from '../parts/states.tsx'
import { LogFeed } from './log-feed.tsx'
import { Message } from './message.tsx'
import type { ViewProps } from './view.ts'

const ALARMING = ['interrupted', 'error']

const TurnEnd = ({ id, entry: { seq, reason, text } }: { id: string; entry: EndEntry }): VNode => (
  <article
    class={`turn-end ${reason === 'completed' ? '' : ALARMING.includes(reason) ? 'error' : 'warning'}`}
    data-seq={seq}
    tabIndex={-1}
  >
    <a href={hrefOf({ session: id, view: 'events', at: seq })}>{text}</a>
  </article>
)

export function Transcript(props: ViewProps): VNode {
  const { id } = props
  const row = (entry: Entry, isTarget: boolean): VNode =>
    entry.kind === 'turn-end' ? (
      <TurnEnd id={id} entry={entry} />
    ) : (
      <Message id={id} entry={entry} isTarget={isTarget} />
    )
  return (
    <LogFeed
      {...props}
      label="Transcript"
      view={{ session: id }}
      load={(position) => get('transcript', { id, ...position })}
      keyOf={({ seq, kind }) => `${seq} ${kind}`}
      row={row}
      empty={
        <Empty heading="Nothing has been said yet">
          <a href={hrefOf({ session: id, view: 'events' })}>See its events</a>
        </Empty>
      }
    />
  )
}
