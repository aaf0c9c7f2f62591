import type { UiChunk } from '../conversation/page/protocol.ts'

/** The application's writer. It exists before the answer's stream does, and keeps what it is given until then. */
export class BufferedWriter {
  readonly onError = undefined
  readonly #early: UiChunk[] = []
  readonly #merges = new Set<Promise<void>>()
  #target: ((chunk: UiChunk) => void) | undefined
  #failure: { error: unknown } | undefined

  /** Only the turn itself may end the answer, so of a merged stream's `finish` only the metadata is kept. */
  readonly write = (given: UiChunk): void => {
    if (given.type === 'abort') return
    if (given.type === 'error') return void (this.#failure ??= { error: new Error(String(given.errorText)) })
    const chunk: UiChunk = given.type === 'finish' ? { type: 'start', messageMetadata: given.messageMetadata } : given
    if (this.#target) this.#target(chunk)
    else this.#early.push(chunk)
  }

  readonly merge = (stream: ReadableStream<UiChunk>): void => {
    const merging = stream
      .pipeTo(new WritableStream({ write: this.write }))
      .catch((error: unknown) => void (this.#failure ??= { error }))
      .finally(() => this.#merges.delete(merging))
    this.#merges.add(merging)
  }

  connect(target: (chunk: UiChunk) => void): void {
    this.#target = target
    this.#early.splice(0).forEach((chunk) => target(chunk))
  }

  /** Resolves once every merged stream has ended. Rejects if one failed, or if an error was written. */
  async drained(): Promise<void> {
    while (this.#merges.size > 0) await Promise.all(this.#merges)
    if (this.#failure) throw this.#failure.error
  }
}
