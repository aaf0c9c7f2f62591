/** A list that is replaced and never changed, so a listener may come or go while the others are being called. */
export class Listeners<Listener> {
  all: readonly Listener[] = []
  /** By registration, because one function may be added twice. */
  readonly #added = new Map<symbol, Listener>()

  /** Returns the function that removes it. */
  add(listener: Listener): () => void {
    const key = Symbol()
    this.all = [...this.#added.set(key, listener).values()]
    return () => {
      this.#added.delete(key)
      this.all = [...this.#added.values()]
    }
  }
}
