import type { VNode } from 'preact'
import { useContext, useMemo } from 'preact/hooks'
import type { EventRow } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { clock, dayAndTime } from '../format.ts'
import { download } from '../parts/files.tsx'
import { Fold } from '../parts/fold.tsx'
import { Banner, Bar } from '../parts/states.tsx'
import { Verbatim } from '../parts/text.tsx'
import { useAnswer } from '../requests.ts'
import { type Run, SeqLinks } from './seq-links.tsx'
import { News } from './view.ts'

const LINKS_PAUSE_MS = 500

function EventLinks({ id, seq }: { id: string; seq: number }): VNode | null {
  const { data, progress } = useAnswer('links', { id, seq }, useContext(News), LINKS_PAUSE_MS)
  if (!data) return progress ? <Bar progress={progress} /> : null
  const kinds = {
    Cites: data.cited.flatMap((run): (number | Run)[] => (run[1] === run[0] + 1 ? run : [run])),
    'Cited by': data.derivedEventSeqs,
    Replaces: data.replacedEventSeqs,
    'Replaced by': data.replacementChain,
  }
  return (
    <dl class="event-links">
      {Object.entries(kinds).map(
        ([name, seqs]) =>
          seqs.length > 0 && (
            <>
              <dt>{name}</dt>
              <dd>
                <SeqLinks id={id} seqs={seqs} view="events" />
              </dd>
            </>
          ),
      )}
    </dl>
  )
}

/** With each list of numbers on one line, since an answer cites hundreds of chunks. */
const indented = (json: string): string =>
  JSON.stringify(JSON.parse(json), null, 2).replace(/\[\n[\s\d,]+\]/g, (list) =>
    list.replace(/\s+/g, '').replaceAll(',', ', '),
  )

function EventDetail({ id, seq }: { id: string; seq: number }): VNode {
  const { data, error } = useAnswer('event', { id, seq })
  const text = useMemo(() => data && indented(data.json), [data])
  return (
    <>
      <div class="actions">
        <a href={hrefOf({ session: id, at: seq })}>In the transcript</a>
        <a href={hrefOf({ session: id, view: 'model', at: seq })}>The model’s view at this step</a>
        {data && <button onClick={() => download(new Blob([data.json]), `event-${seq}.json`)}>Save</button>}
      </div>
      <EventLinks id={id} seq={seq} />
      <Banner error={error} />
      {text && <Verbatim text={text} />}
    </>
  )
}

export function EventView({ id, event, isTarget }: { id: string; event: EventRow; isTarget: boolean }): VNode {
  const { seq, time, type, gist } = event
  const label = (
    <>
      <a class="seq" href={hrefOf({ session: id, view: 'events', at: seq })}>
        {seq}
      </a>
      <span class="when" title={dayAndTime(time)}>
        {clock(time)}
      </span>
      <bdi class="type" data-family={type.split('/')[0]}>
        {type}
      </bdi>
      {event.isUnstored && <span class="tag warning">stored on resuming</span>}
    </>
  )
  return (
    <article class={isTarget ? 'event target' : 'event'} data-seq={seq}>
      <Fold label={label} preview={gist} startsOpen={isTarget}>
        <EventDetail id={id} seq={seq} />
      </Fold>
    </article>
  )
}
