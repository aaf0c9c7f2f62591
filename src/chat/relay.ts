/** Forwards a stream's parts with no backpressure, and drops them once its reader cancels. Call `end` after they are stored. */
export class Relay<Part> {
  readonly stream: ReadableStream<Part>
  #output: ReadableStreamDefaultController<Part> | undefined

  constructor(onCancel?: (reason: unknown) => void | Promise<void>) {
    this.stream = new ReadableStream<Part>({
      start: (controller) => void (this.#output = controller),
      cancel: (reason) => {
        this.#output = undefined
        return onCancel?.(reason)
      },
    })
  }

  get isRead(): boolean {
    return this.#output !== undefined
  }

  pass(part: Part): void {
    this.#output?.enqueue(part)
  }

  /** `last` is the part that was held back, which tells the reader that the answer is whole. */
  end(last?: Part): void {
    if (last !== undefined) this.pass(last)
    this.#output?.close()
    this.#output = undefined
  }

  fail(error: unknown): void {
    this.#output?.error(error)
    this.#output = undefined
  }
}
