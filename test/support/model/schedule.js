// Makes the random choices of the model test. A seed fixes them all, though not how the processes interleave.
import { createHash } from 'node:crypto'
import { wordOf } from './content.js'

/** There are few ids, so that operations collide and ids are used again. */
export const IDS = ['a', 'b', 'c', 'd', 'e']
const CWDS = ['/one', '/two', '/three']
const WEIGHTS = { turn: 10, fork: 2, forkStored: 3, search: 3, vacuum: 1, move: 2, prune: 1, remove: 2, copy: 2 }
const KINDS = Object.entries(WEIGHTS).flatMap(([kind, weight]) => Array(weight).fill(kind))
const OPERATIONS_EACH = 6

export class Schedule {
  #seed
  #draws = 0
  #words = 0
  #lastBlob

  constructor(seed) {
    this.#seed = seed
  }

  fraction() {
    return (
      createHash('sha1')
        .update(`${this.#seed} ${this.#draws++}`)
        .digest()
        .readUInt32BE() /
      2 ** 32
    )
  }

  chance(probability) {
    return this.fraction() < probability
  }

  pick(items) {
    return items[Math.floor(this.fraction() * items.length)]
  }

  turn(id = this.pick(IDS)) {
    const turn = { kind: 'turn', id, cwd: this.pick(CWDS), word: wordOf(this.#words++), isLarge: this.chance(0.2) }
    if (this.chance(0.5)) return turn
    // Some turns put the bytes that another did, so that sessions which are not related share a blob.
    if (!this.#lastBlob || this.chance(0.8)) this.#lastBlob = wordOf(this.#words++)
    return { ...turn, blob: this.#lastBlob, hasOtherKeys: this.chance(0.5) }
  }

  /** A list of operations for each worker. Half of the rounds have no kills, and so need no tidying before their checks. */
  round(workers) {
    const killRate = this.pick([0, 0.25])
    // `killAt` is a share of the time that such an operation takes, so above 1 it tends to fall between two operations.
    const withKill = (operation) =>
      this.chance(killRate) ? { ...operation, killAt: this.fraction() * 1.2 } : operation
    const list = () =>
      Array.from({ length: OPERATIONS_EACH }, () => this.#operation())
        .flat()
        .map(withKill)
    return Array.from({ length: workers }, list)
  }

  #operation() {
    const [kind, id] = [this.pick(KINDS), this.pick(IDS)]
    const other = this.pick(IDS.filter((each) => each !== id))
    const store = this.chance(0.25) ? 'copy' : 'main'
    switch (kind) {
      case 'turn':
        return this.turn(id)
      case 'fork':
      case 'forkStored':
        // Most ids are taken most of the time, so a fork usually needs one to be freed first.
        return [
          ...(this.chance(0.6) ? [{ kind: 'remove', store: 'main', ids: [other] }] : []),
          { kind, id, child: other },
        ]
      case 'search':
        return { kind, store, words: [wordOf(Math.max(0, this.#words - Math.ceil(this.fraction() * 20)))] }
      case 'move':
        return { kind, id, cwd: this.pick(CWDS) }
      case 'prune':
        return { kind, store, ageMs: this.pick([0, 100, 1000]) }
      case 'remove':
        return { kind, store, ids: this.pick([[id], [id, other]]) }
      case 'copy':
        return { kind, ids: this.pick([[id], [id, other], undefined]) }
      default:
        return { kind, store }
    }
  }
}
