import type { ComponentChildren, VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import type { Content, MessageEntry, Part } from '../../api.ts'
import { hrefOf } from '../address.ts'
import { get } from '../client.ts'
import { clock, count, dayAndTime, firstLine, sentence } from '../format.ts'
import { useTask } from '../hooks.ts'
import { File } from '../parts/files.tsx'
import { Fold } from '../parts/fold.tsx'
import { Markdown } from '../parts/markdown.tsx'
import { Banner } from '../parts/states.tsx'
import { Marks, Verbatim } from '../parts/text.tsx'

export interface MessageProps {
  readonly id: string
  readonly entry: MessageEntry
  /** A link led here, so nothing of it is folded away. */
  readonly isTarget?: boolean
  /** As the model gets it, with no Markdown. */
  readonly isVerbatim?: boolean
}

/** One field to a block, so that a script or a file in an argument reads as it would in an editor. */
function Arguments({ text }: { text: string }): VNode {
  let fields: [string, unknown][] = []
  try {
    if (text.trimStart().startsWith('{')) fields = Object.entries(JSON.parse(text) as object)
  } catch {
    // A model's arguments need not be JSON.
  }
  if (fields.length === 0) return <Verbatim text={text} />
  return (
    <dl class="arguments">
      {fields.map(([name, value]) => (
        <>
          <dt>{name}</dt>
          <dd>
            <Verbatim text={typeof value === 'string' ? value : JSON.stringify(value, null, 2)} />
          </dd>
        </>
      ))}
    </dl>
  )
}

function PartView({ part, id, entry, isTarget, isVerbatim }: MessageProps & { part: Part }): VNode {
  if (part.kind === 'file') return <File sessionId={id} file={part} />
  const { text } = part
  if ('name' in part) {
    const label = (
      <span class="label">
        {part.kind === 'call' ? 'Call' : 'Block'} <b>{part.name}</b>
      </span>
    )
    return (
      <Fold kind="call" label={label} preview={firstLine(text)} startsOpen={isTarget}>
        {isVerbatim ? <Verbatim text={text} /> : <Arguments text={text} />}
      </Fold>
    )
  }
  if (part.kind === 'text' && entry.voice === 'tool') return <Verbatim text={text} />
  const prose = isVerbatim ? <Verbatim text={text} isProse /> : <Markdown text={text} />
  if (part.kind === 'text') return prose
  return (
    <Fold
      kind="reasoning"
      label={<span class="label">Reasoning</span>}
      preview={`${count(text.length)} characters`}
      startsOpen={entry.isStreaming}
    >
      {prose}
    </Fold>
  )
}

function Parts(props: MessageProps): VNode {
  const { id, entry } = props
  const [isWholeWanted, setWholeWanted] = useState(useContext(Marks) !== undefined)
  const [{ whole, error }, setLoaded] = useState<{ whole?: Content; error?: Error }>({})
  useTask(
    async (signal) => {
      if (!isWholeWanted || entry.omitted === 0) return
      setLoaded(
        await get('content', { id, seq: entry.seq }, { signal }).then(
          (content) => ({ whole: content }),
          (failure: Error) => ({ error: failure }),
        ),
      )
    },
    [isWholeWanted],
  )
  const { parts, omitted } = whole ?? entry
  return (
    <>
      {parts.map((part, index) => (
        <PartView key={`${index} ${omitted}`} {...props} part={part} />
      ))}
      {parts.length === 0 && <p class="note">No content</p>}
      <Banner error={error} />
      {omitted > 0 && (
        <button class="more" onClick={() => setWholeWanted(true)}>
          Show all ({count(omitted)} more characters)
        </button>
      )}
    </>
  )
}

function Links({ id, entry: { seq, time, voice, kind }, isVerbatim }: MessageProps): VNode {
  return (
    <span class="links">
      {voice === 'assistant' && kind !== 'replacement' && !isVerbatim && (
        <a href={hrefOf({ session: id, view: 'model', at: seq })}>What the model saw</a>
      )}
      <a href={hrefOf({ session: id, at: seq })} title={dayAndTime(time)}>
        {clock(time)}
      </a>
      <a href={hrefOf({ session: id, view: 'events', at: seq })}>#{seq}</a>
    </span>
  )
}

function labelOf({ kind, voice, source, isError, isCompaction, isStreaming, parts }: MessageEntry): ComponentChildren {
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
        {isError ? 'Error' : 'Result'} <b>{source}</b>
      </>
    )
  return voice === 'context' ? (
    <>
      Context <b>{source}</b>
    </>
  ) : (
    sentence(voice)
  )
}

export function Message(props: MessageProps): VNode {
  const { entry, isTarget } = props
  const { kind, voice, source, isError, isNew, remark, parts } = entry
  const label = (
    <span class="label">
      {labelOf(entry)}
      {remark && <span class="tag warning">{remark}</span>}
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
            <Parts {...props} />
          </Fold>
        </>
      ) : (
        <>
          <header>
            {label}
            {voice === 'assistant' && <bdi class="source">{source}</bdi>}
            <Links {...props} />
          </header>
          <Parts {...props} />
        </>
      )}
    </article>
  )
}
