import { statSync } from 'node:fs'
import type { SessionSnapshot } from '../../contract/log.ts'
import { type ResumeSnapshot, SNAPSHOT_VERSION, type SnapshotUpdate } from '../../contract/snapshots.ts'
import type { SessionHeader } from '../../events/header.ts'
import { matchesTable } from './block-reader.ts'
import { BlockTable } from './block-table.ts'
import { EMPTY_EXTENT, extend, type Extent, readExtent, readChecksummed, checksummed } from './derived-files.ts'
import { withFileAsync } from './file-system.ts'
import { derivedFolder } from './paths.ts'
import type { Layout } from './scanner.ts'

interface Head {
  readonly version: number
  readonly revision: string
  readonly header: SessionHeader
  readonly isTidy: boolean
  readonly blocks: Extent
  readonly lastBlock: number[]
  readonly surface: Extent
  readonly state: unknown
}

const NUMBER_BYTES = Float64Array.BYTES_PER_ELEMENT

/**
 * One session's resume snapshot, in three files. `blocks` and `surface` only grow, so a save costs what is new and
 * not what there is. `head` is written last, and says how much of the other two counts.
 */
export class SnapshotFiles {
  readonly #root: string
  readonly #folder: string
  #head: Head | null | undefined
  #saved: Pick<Head, 'blocks' | 'surface'> | undefined

  constructor(root: string, id: string) {
    this.#root = root
    this.#folder = derivedFolder(root, id)
  }

  /** The log's header, if it is still exactly the file that was snapshotted. That saves opening it. */
  headerAt(revision: string): SessionHeader | undefined {
    const head = this.#readHead()
    return head?.revision === revision ? Object.freeze(head.header) : undefined
  }

  /** The snapshot, if the log's revision is as recorded, or else the bytes that it covers are. */
  async load(path: string, revision: string): Promise<{ snapshot: ResumeSnapshot; layout: Layout } | undefined> {
    const head = this.#readHead()
    this.#head = undefined
    const blocks = head && readExtent(`${this.#folder}/blocks`, head.blocks)
    if (!blocks) return undefined
    const fixed = new Float64Array(blocks.buffer, blocks.byteOffset, blocks.length / NUMBER_BYTES)
    const table = new BlockTable([...fixed, ...head.lastBlock])
    if (head.revision !== revision && !(await withFileAsync(path, 'r', (fd) => matchesTable(fd, table))))
      return undefined

    const { isTidy, state, surface } = head
    const readSurface = (): Buffer | undefined => readExtent(`${this.#folder}/surface`, surface)
    this.#saved = { blocks: head.blocks, surface }
    return {
      snapshot: { revision: head.revision, state, readSurface },
      layout: { table, isTidy, needsNewline: false },
    }
  }

  /** Takes what it needs of the layout before its first `await`, because the log may grow meanwhile. */
  async save(
    { header, revision }: SessionSnapshot,
    { table, isTidy }: Layout,
    update: SnapshotUpdate,
    isStillWanted: () => boolean,
  ): Promise<void> {
    const from = update.extendsCopy ? this.#saved : { blocks: EMPTY_EXTENT, surface: EMPTY_EXTENT }
    if (!from) throw new Error('there is no snapshot to extend')
    const added = Float64Array.from(table.numbers.slice(from.blocks.length / NUMBER_BYTES, table.fixedLength))
    const lastBlock = table.numbers.slice(table.fixedLength)
    this.#saved = undefined
    const extendFile = async (name: string, start: Extent, pieces: Iterable<Buffer>): Promise<Extent> => {
      const path = `${this.#folder}/${name}`
      const extent = await extend(this.#root, path, start, pieces, isStillWanted)
      // With nothing to add, nothing has shown yet that the file is still there.
      if (extent.length > 0 && extent.length === start.length) statSync(path)
      return extent
    }
    const blocks = await extendFile('blocks', from.blocks, added.length > 0 ? [Buffer.from(added.buffer)] : [])
    const surface = await extendFile('surface', from.surface, update.surface)
    const { state } = update
    const head: Head = { version: SNAPSHOT_VERSION, revision, header, isTidy, blocks, lastBlock, surface, state }
    await extendFile('head', EMPTY_EXTENT, [checksummed(head)])
    this.#saved = { blocks, surface }
  }

  #readHead(): Head | null {
    if (this.#head !== undefined) return this.#head
    const [head] = readChecksummed(`${this.#folder}/head`).values as (Head | undefined)[]
    return (this.#head = head?.version === SNAPSHOT_VERSION ? head : null)
  }
}
