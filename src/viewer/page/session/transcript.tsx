import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { Entry, Note, Page, Position } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { get } from '../client.ts'
import { Empty } from '../parts/states.tsx'
import { LogFeed } from './log-feed.tsx'
import { Message, Rewinds } from './message.tsx'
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
  const [rewinds, setRewinds] = useState<readonly [number, number][]>([])
  async function load(position: Position): Promise<Page<Entry>> {
    const page = await get('transcript', { id, ...position })
    for (const entry of [...page.items, ...(page.tail ?? [])])
      if (entry.kind === 'note' && entry.isRewind)
        setRewinds((known) =>
          known.some(([, to]) => to === entry.seq) ? known : [...known, [entry.about!, entry.seq]],
        )
    return page
  }
  const row = (entry: Entry, target: number | undefined): VNode =>
    entry.kind === 'note' ? <NoteView id={id} note={entry} /> : <Message id={id} entry={entry} target={target} />
  return (
    <Rewinds value={rewinds}>
      <LogFeed
        {...props}
        label="Transcript"
        view={{ session: id }}
        load={load}
        keyOf={(entry) => (entry.kind === 'note' ? `note ${entry.seq}` : entry.key)}
        seqsOf={seqsOf}
        row={row}
        empty={
          <Empty heading="Nothing has been said yet">
            <a href={hrefOf({ session: id, view: 'events' })}>See its events</a>
          </Empty>
        }
      />
    </Rewinds>
  )
}
