import { statSync } from 'node:fs'
import type { SessionHeader } from '../../events/header.ts'
import {
  CHECKPOINT_VERSION,
  type Checkpoint,
  type CheckpointUpdate,
  type SessionSnapshot,
} from '../../store/backend.ts'
import { matchesTable } from './block-reader.ts'
import { BlockTable } from './block-table.ts'
import { EMPTY_EXTENT, extend, type Extent, readExtent, readSealed, seal } from './derived-files.ts'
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
 * One session's resume checkpoint, in three files. `blocks` and `surface` only grow, so a save costs what is new and
 * not what there is. `head` is written last, and says how much of the other two counts.
 */
export class CheckpointFiles {
  readonly #root: string
  readonly #folder: string
  #head: Head | null | undefined
  #saved: Pick<Head, 'blocks' | 'surface'> | undefined

  constructor(root: string, id: string) {
    this.#root = root
    this.#folder = derivedFolder(root, id)
  }

  /** The log's header, if it is still exactly the file that was checkpointed. That saves opening it. */
  headerAt(revision: string): SessionHeader | undefined {
    const head = this.#readHead()
    return head?.revision === revision ? Object.freeze(head.header) : undefined
  }

  /** The checkpoint, if the log's revision is as recorded, or else the bytes that it covers are. */
  async load(path: string, revision: string): Promise<{ checkpoint: Checkpoint; layout: Layout } | undefined> {
    const head = this.#readHead()
    this.#head = undefined
    const blocks = head && readExtent(`${this.#folder}/blocks`, head.blocks)
    if (!blocks) return undefined
    const sealed = new Float64Array(blocks.buffer, blocks.byteOffset, blocks.length / NUMBER_BYTES)
    const table = new BlockTable([...sealed, ...head.lastBlock])
    if (head.revision !== revision && !(await withFileAsync(path, 'r', (fd) => matchesTable(fd, table))))
      return undefined

    const { isTidy, state, surface } = head
    const readSurface = (): Buffer | undefined => readExtent(`${this.#folder}/surface`, surface)
    this.#saved = { blocks: head.blocks, surface }
    return {
      checkpoint: { revision: head.revision, state, readSurface },
      layout: { table, isTidy, needsNewline: false },
    }
  }

  /** Takes what it needs of the layout before its first pause, because the log may grow meanwhile. */
  async save(
    { header, revision }: SessionSnapshot,
    { table, isTidy }: Layout,
    update: CheckpointUpdate,
  ): Promise<void> {
    const from = update.extendsCopy ? this.#saved : { blocks: EMPTY_EXTENT, surface: EMPTY_EXTENT }
    if (!from) throw new Error('there is no checkpoint to extend')
    const added = Float64Array.from(table.numbers.slice(from.blocks.length / NUMBER_BYTES, table.sealedLength))
    const lastBlock = table.numbers.slice(table.sealedLength)
    this.#saved = undefined
    const blocks = await this.#extend('blocks', from.blocks, added.length > 0 ? [Buffer.from(added.buffer)] : [])
    const surface = await this.#extend('surface', from.surface, update.surface)
    const { state } = update
    const head: Head = { version: CHECKPOINT_VERSION, revision, header, isTidy, blocks, lastBlock, surface, state }
    await this.#extend('head', EMPTY_EXTENT, [seal(head)])
    this.#saved = { blocks, surface }
  }

  #readHead(): Head | null {
    if (this.#head !== undefined) return this.#head
    const [head] = readSealed(`${this.#folder}/head`).values as (Head | undefined)[]
    return (this.#head = head?.version === CHECKPOINT_VERSION ? head : null)
  }

  async #extend(name: string, from: Extent, pieces: Iterable<Buffer>): Promise<Extent> {
    const path = `${this.#folder}/${name}`
    const extent = await extend(this.#root, path, from, pieces)
    // With nothing to add, nothing has shown yet that the file is still there.
    if (extent.length > 0 && extent.length === from.length) statSync(path)
    return extent
  }
}
