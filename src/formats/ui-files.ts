// A page carries a file as a `data:` URL. The log keeps its bytes as a blob.
import type { UiMessage } from '../conversation/page/protocol.ts'
import type { SessionFiles } from '../recorder/model-call.ts'
import { loadBinary, storeBinary } from './binary.ts'
import { MISSING_FILE } from './stand-ins.ts'

const MISSING_URL = `data:text/plain,${encodeURIComponent(MISSING_FILE)}`

const isFile = <Item extends { type: string }>(item: Item): item is Item & { url: unknown } =>
  (item.type === 'file' || item.type === 'reasoning-file') && 'url' in item

/** Takes a part or a chunk. Only a file's own URL is moved, so a user's data is never taken for a reference. */
export async function withStoredFile<Item extends { type: string }>(item: Item, files: SessionFiles): Promise<Item> {
  return isFile(item) ? { ...item, url: await storeBinary(item.url, files.put, 'file') } : item
}

export async function withLoadedFile<Item extends { type: string }>(
  item: Item,
  files: Pick<SessionFiles, 'get'>,
): Promise<Item> {
  if (!isFile(item) || typeof item.url === 'string') return item
  return { ...item, url: (await loadBinary(item.url, files)) ?? MISSING_URL }
}

export const withLoadedFiles = <Item extends { type: string }>(
  items: readonly Item[],
  files: Pick<SessionFiles, 'get'>,
): Promise<Item[]> => Promise.all(items.map((item) => withLoadedFile(item, files)))

export const withMessageFiles = async (message: UiMessage, files: Pick<SessionFiles, 'get'>): Promise<UiMessage> =>
  message.parts.some(isFile) ? { ...message, parts: await withLoadedFiles(message.parts, files) } : message
