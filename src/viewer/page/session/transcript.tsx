import type { VNode } from 'preact'
import type { Entry, Note } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { get } from '../client.ts'
import { Empty } from '../parts/states.tsx'
import { LogFeed } from './log-feed.tsx'
import { Message } from './message.tsx'
import type { ViewProps } from './view.ts'

const NoteView = ({ id, note: { seq, tone, text, about } }: { id: string; note: Note }): VNode => (
  <article class={`turn-note ${tone}`} data-seq={seq} tabIndex={-1}>
    <span>
      <a href={hrefOf({ session: id, view: 'events', at: seq })}>{text}</a>
      {about !== undefined && (
        <a class="about" href={hrefOf({ session: id, at: about })}>
          #{about}
        </a>
      )}
    </span>
  </article>
)

/** A result is shown with its call. */
const seqsOf = (entry: Entry): number[] =>
  entry.kind === 'note' ? [entry.seq] : [entry.seq, ...(entry.calls ?? []).flatMap(({ result }) => result?.seq ?? [])]

export function Transcript(props: ViewProps): VNode {
  const { id } = props
  const row = (entry: Entry, target: number | undefined): VNode =>
    entry.kind === 'note' ? <NoteView id={id} note={entry} /> : <Message id={id} entry={entry} target={target} />
  return (
    <LogFeed
      {...props}
      label="Transcript"
      view={{ session: id }}
      load={(position) => get('transcript', { id, ...position })}
      keyOf={(entry) => (entry.kind === 'note' ? `note ${entry.seq}` : entry.key)}
      seqsOf={seqsOf}
      row={row}
      empty={
        <Empty heading="Nothing has been said yet">
          <a href={hrefOf({ session: id, view: 'events' })}>See its events</a>
        </Empty>
      }
    />
  )
}
