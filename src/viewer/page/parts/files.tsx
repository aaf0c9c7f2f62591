// Links, images and files that a log names. Nothing is ever fetched but from the store.
import type { ComponentChildren, VNode } from 'preact'
import { useContext, useState } from 'preact/hooks'
import type { FilePart } from '../../api.ts'
import { request } from '../client.ts'
import { useTask } from '../requests.ts'
import { Marked, Marks } from './text.tsx'

/** An address that a search matched is shown too, or nothing would be marked. */
export function OutsideLink({ url, children }: { url: string; children: ComponentChildren }): VNode {
  const pattern = useContext(Marks)
  const address = pattern && url.search(pattern) >= 0 && (
    <>
      {' '}
      (<Marked text={url.slice(0, 2000)} />)
    </>
  )
  return /^(https?:\/\/|mailto:)/i.test(url) ? (
    <a href={url} title={url} target="_blank" rel="noreferrer noopener">
      {children}
      {address}
    </a>
  ) : (
    <span class="dead-link" title={url}>
      {children}
      {address}
    </span>
  )
}

/** A click shows it over the whole page, at its own size. */
function Image({ url, name, onError }: { url: string; name: string; onError?(): void }): VNode {
  const [isLarge, setLarge] = useState(false)
  return (
    <>
      <button class="enlarge" aria-label={`Enlarge ${name}`} onClick={() => setLarge(true)}>
        <img class="picture" src={url} alt={name} onError={onError} />
      </button>
      {isLarge && (
        <dialog
          class="large"
          aria-label={name}
          ref={(dialog) => void (dialog?.open || dialog?.showModal())}
          onClick={() => setLarge(false)}
          onClose={() => setLarge(false)}
        >
          <img src={url} alt="" />
        </dialog>
      )}
    </>
  )
}

export function Picture({ url, name }: { url: string; name?: string }): VNode {
  if (/^data:image\/(png|jpeg|gif|webp);/.test(url)) return <Image url={url} name={name || 'Image'} />
  return (
    <span class="file">
      Not fetched: <OutsideLink url={url}>{name || url.slice(0, 200)}</OutsideLink>
    </span>
  )
}

export function download(bytes: Blob, name: string): void {
  const href = URL.createObjectURL(bytes)
  Object.assign(document.createElement('a'), { href, download: name }).click()
  URL.revokeObjectURL(href)
}

function StoredFile({ sessionId, file: { hash, name, mediaType } }: { sessionId: string; file: FilePart }): VNode {
  const [url, setUrl] = useState<string>()
  const [problem, setProblem] = useState<string>()
  const fetchBytes = (signal?: AbortSignal): Promise<Blob | void> =>
    request('blob', { id: sessionId, hash }, { signal })
      .then((response) => response.blob())
      .catch((error: Error) => setProblem(error.message))
  useTask(
    async (signal) => {
      const bytes = (mediaType ?? 'image').startsWith('image') && (await fetchBytes(signal))
      if (!bytes || signal.aborted) return
      const made = URL.createObjectURL(bytes)
      signal.addEventListener('abort', () => URL.revokeObjectURL(made))
      setUrl(made)
    },
    [hash],
  )
  if (url) return <Image url={url} name={name ?? 'Image'} onError={() => setUrl(undefined)} />
  const save = async (): Promise<void> => {
    const bytes = await fetchBytes()
    if (bytes) download(bytes, name ?? hash!.slice(0, 12))
  }
  return (
    <span class="file">
      {[name, mediaType].filter(Boolean).join(', ') || 'File'}
      {problem ? `: ${problem}` : <button onClick={save}>Save</button>}
    </span>
  )
}

export function File({ sessionId, file }: { sessionId: string; file: FilePart }): VNode {
  if (file.hash) return <StoredFile sessionId={sessionId} file={file} />
  if (file.url) return <Picture url={file.url} name={file.name} />
  return <span class="file">{file.name ?? 'An image'} is kept outside the log</span>
}
