import { type ComponentChildren, createContext, type VNode } from 'preact'
import { useContext } from 'preact/hooks'
import type { MessageEntry } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { clock, dayAndTime, firstLine, sentence } from '../format.ts'
import { Fold } from '../parts/fold.tsx'
import { type MessageProps, Parts } from './message-parts.tsx'

function Links({ id, entry: { seq, time, voice, kind }, isVerbatim }: MessageProps): VNode {
  return (
    <span class="links">
      {voice === 'assistant' && kind !== 'replacement' && !isVerbatim && (
        <a href={hrefOf({ session: id, view: 'model', at: seq })}>What the model saw</a>
      )}
      <a class="time" href={hrefOf({ session: id, at: seq })} title={dayAndTime(time)}>
        {clock(time)}
      </a>
      <a href={hrefOf({ session: id, view: 'events', at: seq })}>#{seq}</a>
    </span>
  )
}

function labelOf({
  kind,
  voice,
  source,
  agent,
  isError,
  isRefused,
  isCompaction,
  isStreaming,
  parts,
}: MessageEntry): ComponentChildren {
  if (kind === 'unfinished')
    return (
      <>
        Assistant{' '}
        <span class={`tag ${isStreaming ? 'live' : 'warning'}`}>
          {isStreaming ? 'streaming' : 'unfinished: the model does not see it'}
        </span>
      </>
    )
  if (kind === 'replacement' && isCompaction)
    return 'Compaction: the model sees this summary in place of earlier messages'
  if (kind === 'replacement')
    return parts.length > 0
      ? 'Replacement: the model sees this in place of earlier messages'
      : 'Earlier messages were taken out of the model’s sight'
  if (voice === 'tool')
    return (
      <>
        {isRefused ? 'Refused' : isError ? 'Error' : 'Result'} <b>{source}</b>
      </>
    )
  return voice === 'context' ? (
    <>
      Context <b>{source}</b>
    </>
  ) : (
    (agent ?? sentence(voice))
  )
}

/** The rewinds that the page has read, each from its first seq to its own. */
export const Rewinds = createContext<readonly (readonly [from: number, to: number])[]>([])

export function Message(props: MessageProps): VNode {
  const { entry, target } = props
  const isTarget = entry.seq === target
  const isTakenBack = useContext(Rewinds).some(([from, to]) => from <= entry.seq && entry.seq < to)
  const body = <Parts {...props} resultView={(result) => <Message {...props} entry={result} />} />
  const { kind, voice, source, isError, isNew, remark, parts } = entry
  const label = (
    <span class="label">
      <bdi>{labelOf(entry)}</bdi>
      {remark && <span class="tag warning">{remark}</span>}
      {isTakenBack && <span class="tag warning">taken back</span>}
      {isNew && <span class="tag new">new</span>}
    </span>
  )
  const classes = ['entry', kind, voice, isError && 'error', isTarget && 'target', isNew && 'is-new']
  const isFolded = kind === 'replacement' || voice === 'tool' || voice === 'context'
  const text = parts.find((part) => part.kind === 'text')
  return (
    <article class={classes.filter(Boolean).join(' ')} data-seq={entry.seq} tabIndex={-1}>
      {isFolded ? (
        <>
          <Links {...props} />
          <Fold
            label={label}
            preview={text?.kind === 'text' && kind !== 'replacement' ? firstLine(text.text) : undefined}
            startsOpen={isTarget || parts.some((part) => part.kind === 'file')}
          >
            {body}
          </Fold>
        </>
      ) : (
        <>
          <header>
            {label}
            {voice === 'assistant' && <bdi class="source">{source}</bdi>}
            <Links {...props} />
          </header>
          {body}
        </>
      )}
    </article>
  )
}
