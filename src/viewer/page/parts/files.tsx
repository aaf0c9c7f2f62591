// Links, images and files that a log names. Nothing is ever fetched but from the store.
import type { ComponentChildren, VNode } from 'preact'
import { useState } from 'preact/hooks'
import type { FilePart } from '../../api.ts'
import { request } from '../client.ts'
import { useTask } from '../requests.ts'

export const OutsideLink = ({ url, children }: { url: string; children: ComponentChildren }): VNode =>
  /^(https?:\/\/|mailto:)/i.test(url) ? (
    <a href={url} title={url} target="_blank" rel="noreferrer noopener">
      {children}
    </a>
  ) : (
    <span class="dead-link" title={url}>
      {children}
    </span>
  )

export function Picture({ url, name }: { url: string; name?: string }): VNode {
  if (/^data:image\/(png|jpeg|gif|webp);/.test(url)) return <img class="picture" src={url} alt={name || 'Image'} />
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
  if (url) return <img class="picture" src={url} alt={name ?? 'Image'} onError={() => setUrl(undefined)} />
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
