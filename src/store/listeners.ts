/** A list that is replaced and never changed, so a listener may come or go while the others are being told. */
export class Listeners<Listener> {
  all: readonly Listener[] = []

  /** Returns the function that removes it. One that was added twice is removed once. */
  add(listener: Listener): () => void {
    let isPresent = true
    this.all = [...this.all, listener]
    return () => {
      if (isPresent) this.all = this.all.toSpliced(this.all.indexOf(listener), 1)
      isPresent = false
    }
  }
}
