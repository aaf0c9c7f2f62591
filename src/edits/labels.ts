import { refuse } from '../events/errors.ts'
import { LABELS_EVENT } from '../events/vocabulary.ts'
import { type Labels, withLabels } from '../projections/overview-unit.ts'
import type { Projections } from '../projections/projections.ts'
import { statesIn } from '../projections/summary.ts'
import type { Session } from '../session/session.ts'
import type { StoreCore } from '../store/store-core.ts'
import { type LabelChanges, labelChangesOf, MOST_LABELS } from './label-changes.ts'
import { type EditOptions, editSession } from './sender.ts'

const idOf = (session: Session | string): string => (typeof session === 'string' ? session : session.id)

/** A small map of strings on each session, kept in its log: the object behind `log.labels`. */
export class SessionLabels {
  readonly #core: StoreCore
  readonly #projections: Projections

  /** @internal */
  constructor(core: StoreCore, projections: Projections) {
    this.#core = core
    this.#projections = projections
  }

  async get(session: Session | string, signal?: AbortSignal): Promise<Labels> {
    const { fold } = await this.#projections.summaryFold(idOf(session), signal)
    return { ...statesIn((key) => fold.stateOf(key)).overview.labels }
  }

  /** Sets these labels, removes those that are `null`, and leaves the others. Resolves once that is durable. */
  async set(session: Session | string, changes: LabelChanges, options: EditOptions = {}): Promise<void> {
    const labels = labelChangesOf(changes)
    const before = await this.get(session, options.signal)
    const count = Object.keys(withLabels(before, labels)).length
    if (count > Math.max(MOST_LABELS, Object.keys(before).length))
      refuse(`a session can have at most ${MOST_LABELS} labels`)
    if (Object.keys(labels).length > 0)
      await editSession(this.#core, idOf(session), { events: [{ type: LABELS_EVENT, data: { set: labels } }] }, options)
  }
}
