import type { VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import type { Content, MessageEntry, Part } from '../../api.ts'
import { get } from '../client.ts'
import { count, firstLine } from '../format.ts'
import { File } from '../parts/files.tsx'
import { Fold } from '../parts/fold.tsx'
import { Markdown } from '../parts/markdown.tsx'
import { Banner } from '../parts/states.tsx'
import { Marks, Verbatim } from '../parts/text.tsx'
import { useTask } from '../requests.ts'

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

export function Parts(props: MessageProps): VNode {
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
