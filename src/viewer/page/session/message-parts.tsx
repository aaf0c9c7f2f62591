import { type ComponentChildren, Fragment, type VNode } from 'preact'
import { useContext, useRef, useState } from 'preact/hooks'
import type { CallOutcome, Content, MessageEntry, Part } from '../../api.ts'
import { get } from '../client.ts'
import { count, firstLine } from '../format.ts'
import { File, OutsideLink } from '../parts/files.tsx'
import { Fold } from '../parts/fold.tsx'
import { Markdown } from '../parts/markdown.tsx'
import { Banner } from '../parts/states.tsx'
import { Marked, Marks, Verbatim } from '../parts/text.tsx'
import { useTask } from '../requests.ts'
import { Arguments } from './arguments.tsx'

export interface MessageProps {
  readonly id: string
  readonly entry: MessageEntry
  /** The seq that a link led to. Nothing of that message is folded away. */
  readonly target?: number
  /** As the model gets it, with no Markdown. */
  readonly isVerbatim?: boolean
}

const LABELS = { call: 'Call', 'provider-call': 'The provider ran', 'provider-result': 'Its result', other: 'Block' }
const STATES = { running: 'running', asked: 'asked for approval', waiting: 'waiting for its result' }

function PartView({
  part,
  state,
  id,
  entry,
  target,
  isVerbatim,
}: MessageProps & { part: Part; state?: CallOutcome['state'] }): VNode {
  if (part.kind === 'file') return <File sessionId={id} file={part} />
  const { text } = part
  if ('name' in part) {
    const label = (
      <span class="label">
        {LABELS[part.kind]} <b>{part.name}</b>
        {state && <span class={`tag ${state === 'running' ? 'live' : 'warning'}`}>{STATES[state]}</span>}
      </span>
    )
    return (
      <Fold kind="call" label={label} preview={firstLine(text)} startsOpen={target === entry.seq}>
        {isVerbatim ? <Verbatim text={text} /> : <Arguments text={text} />}
      </Fold>
    )
  }
  if (part.kind === 'source')
    return <p class="cited">Source: {part.url ? <OutsideLink url={part.url}>{text}</OutsideLink> : text}</p>
  if (part.kind === 'refusal')
    return (
      <p>
        <span class="tag warning">refusal</span> <Marked text={text} />
      </p>
    )
  if (part.kind === 'text' && entry.voice === 'tool') return <Verbatim text={text} />
  // Only a model writes Markdown. What a person typed is shown as typed.
  const prose = isVerbatim || entry.voice !== 'assistant' ? <Verbatim text={text} isProse /> : <Markdown text={text} />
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

/** An answer that was read whole while it streamed stays whole, although its entry is then cut. */
function useContent({ id, entry }: MessageProps): { content: Content; error?: Error; showAll(): void } {
  const [isAsked, setAsked] = useState(useContext(Marks) !== undefined)
  const [{ whole, error }, setLoaded] = useState<{ whole?: Content; error?: Error }>({})
  const streamed = useRef<Content>(undefined)
  if (entry.isStreaming) streamed.current = entry
  const isWanted = entry.omitted > 0 && (isAsked || streamed.current !== undefined)
  useTask(
    async (signal) => {
      if (!isWanted) return
      const loading = get('content', { id, seq: entry.seq, ...entry.sentAs }, { signal })
      setLoaded(
        await loading.then(
          (content) => ({ whole: content }),
          (failure: Error) => ({ error: failure }),
        ),
      )
    },
    [isWanted],
  )
  return { content: isWanted ? (whole ?? streamed.current ?? entry) : entry, error, showAll: () => setAsked(true) }
}

export function Parts({
  resultView,
  ...props
}: MessageProps & { resultView(result: MessageEntry): ComponentChildren }): VNode {
  const {
    content: { parts, omitted },
    error,
    showAll,
  } = useContent(props)
  let nextCall = 0
  return (
    <>
      {parts.map((part, index) => {
        const { state, result } = (part.kind === 'call' && props.entry.calls?.[nextCall++]) || {}
        return (
          <Fragment key={index}>
            <PartView {...props} part={part} state={state} />
            {result && resultView(result)}
          </Fragment>
        )
      })}
      {parts.length === 0 && <p class="note">No content</p>}
      <Banner error={error} />
      {omitted > 0 && (
        <button class="more" onClick={showAll}>
          Show all ({count(omitted)} more characters)
        </button>
      )}
    </>
  )
}
