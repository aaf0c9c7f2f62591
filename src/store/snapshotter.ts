import type { ResumeSnapshot } from '../contract/snapshots.ts'
import { LogState, type LogSummary, type StateCapture } from '../session/log-state.ts'
import type { DeferredNodes, SurfaceNode } from '../session/surface.ts'
import { foldRecords } from '../session/timeline.ts'
import type { History } from './history.ts'
import { decodeSurface, encodeSurface } from './surface-copy.ts'

/** A smaller log replays about as fast as its snapshot loads. */
const SMALLEST_LOG_BYTES = 16 * 1024
/** About the most that a crash leaves to replay. */
const SAVE_EVERY_BYTES = 256 * 1024

interface SavedState {
  readonly summary: LogSummary
  readonly hasOlderShapes: boolean
}

/** Saves a log's state now and then, and restores it, so that opening costs the surface and not the log. */
export class Snapshotter {
  readonly #history: History
  /** What the saved copy of the surface holds. While nodes are only added, a save writes only the new ones. */
  #copied: Pick<LogSummary, 'surfaceLength' | 'replaceGeneration'> | undefined
  #savedSize = 0
  #savedRevision: string | undefined
  #saving: Promise<void> | undefined

  constructor(history: History) {
    this.#history = history
  }

  /** The state that the log's snapshot holds. `loaded` are its nodes, if this process still has them. */
  restore(loaded?: DeferredNodes): LogState {
    const { log } = this.#history
    const snapshot = log.snapshots?.snapshot
    if (!snapshot) return new LogState()
    const { summary, hasOlderShapes } = snapshot.state as SavedState
    this.#history.hasOlderShapes = hasOlderShapes
    this.#copied = summary
    this.#savedSize = log.size
    this.#savedRevision = snapshot.revision
    return LogState.restore({ summary, nodes: loaded ?? this.#deferNodes(snapshot, summary) })
  }

  /** Starts a save if the log has grown enough. `capture` must be the state at the log's end. */
  saveIfDue(capture: StateCapture): void {
    if (!this.#saving && this.#history.log.size - this.#savedSize >= SAVE_EVERY_BYTES) void this.save(capture)
  }

  /** Brings the snapshot up to date. It never rejects. */
  async save(capture: StateCapture): Promise<void> {
    while (this.#saving) await this.#saving
    const { size, revision, snapshots } = this.#history.log
    if (!snapshots || size < SMALLEST_LOG_BYTES || (revision === this.#savedRevision && this.#copied)) return
    this.#savedSize = size
    this.#saving = this.#write(capture).finally(() => (this.#saving = undefined))
    return this.#saving
  }

  async #write(capture: StateCapture): Promise<void> {
    const { log, hasOlderShapes } = this.#history
    const { summary } = capture
    const { revision } = log
    const copied = this.#copied?.replaceGeneration === summary.replaceGeneration ? this.#copied : undefined
    const state: SavedState = { summary, hasOlderShapes }
    const surface = encodeSurface(() => capture.nodes.load(copied?.surfaceLength ?? 0), !log.remote)
    const isSaved = await log.snapshots
      ?.saveSnapshot({ seq: summary.seq, state, surface, extendsCopy: copied !== undefined })
      .catch(() => false)
    this.#copied = isSaved ? summary : undefined
    if (isSaved) this.#savedRevision = revision
    else if (copied) await this.#write(capture)
  }

  #deferNodes(snapshot: ResumeSnapshot, summary: LogSummary): DeferredNodes {
    let nodes: readonly SurfaceNode[] | undefined
    const read = (): readonly SurfaceNode[] => {
      const copy = snapshot.readSurface()
      if (copy) return decodeSurface(copy, this.#history)
      this.#copied = undefined
      return foldRecords(this.#history, summary.seq, this.#history.log.header.id).surface.nodes
    }
    return { length: summary.surfaceLength, load: () => (nodes ??= read()) }
  }
}
