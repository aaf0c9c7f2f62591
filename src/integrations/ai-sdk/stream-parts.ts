import { type TextStreamPart, type ToolSet, toUIMessageChunk, type UIMessageChunk } from 'ai'
import type { TurnFailure } from '../../chat/driver.ts'
import type { RecordedAnswer } from '../../chat/recorded-answer.ts'
import { MASKED_ERROR } from '../../conversation/page/protocol.ts'
import { withStoredFile } from '../../formats/ui-files.ts'
import type { SessionFiles } from '../../recorder/model-call.ts'
import type { UiOptions } from './respond-options.ts'

type Part = TextStreamPart<ToolSet>

const STEP_BOUNDS: ReadonlySet<string> = new Set(['start', 'start-step', 'reset-step', 'finish-step'])

/** The SDK makes its transforms anew for each retry of a stream. From the second on, this one takes the failed text back. */
export function resetOnRetry(): () => TransformStream<Part, Part> {
  let attempts = 0
  return () =>
    new TransformStream({
      start: (controller) => (attempts++ > 0 ? controller.enqueue({ type: 'reset-step' }) : undefined),
    })
}

/** Passes the parts of `streamText` to an answer's stream, and keeps back those that end it. */
export class PartForwarder {
  /** The error that no later step has made good, if there is one. */
  failure: TurnFailure | undefined
  finish: UIMessageChunk = { type: 'finish' }
  isAborted = false
  /** The text that the page has of the model's current answer. It is `undefined` once the page has a final answer whole. */
  shownText: string | undefined = ''
  readonly #answer: RecordedAnswer
  readonly #files: SessionFiles
  readonly #options: UiOptions & { tools?: ToolSet }
  /** The SDK follows an invalid call with an error of its own, which the page has had with the call. */
  readonly #invalidCalls = new Set<string>()
  #stepHasParts = false

  constructor(answer: RecordedAnswer, files: SessionFiles, options: UiOptions, tools: ToolSet | undefined) {
    this.#answer = answer
    this.#files = files
    const onError = (error: unknown): string => this.#mask(error, options)
    this.#options = { ...options, tools, onError, redactToolErrors: options.redactToolErrors ?? true }
  }

  errorChunk(error: unknown): UIMessageChunk {
    return { type: 'error', errorText: this.#options.onError!(error) }
  }

  async forward(stream: ReadableStream<Part>): Promise<void> {
    const reader = stream.getReader()
    for (let next; !(next = await reader.read()).done;) {
      const part = next.value
      const isPassed = this.#note(part)
      if (STEP_BOUNDS.has(part.type)) this.#stepHasParts = false
      if (!isPassed) continue
      const messageMetadata = this.#options.messageMetadata?.({ part })
      const chunk = toUIMessageChunk(part, { ...this.#options, messageMetadata })
      if (chunk?.type === 'finish') this.finish = chunk
      else if (chunk) this.#answer.write(chunk, 'url' in chunk ? await withStoredFile(chunk, this.#files) : undefined)
      if (chunk && !STEP_BOUNDS.has(part.type)) this.#stepHasParts = true
      if (messageMetadata !== undefined && part.type !== 'start' && part.type !== 'finish')
        this.#answer.write({ type: 'message-metadata', messageMetadata })
    }
  }

  /** Returns whether the part goes on to the page. A page stops reading at an error, so that must come last. */
  #note(part: Part): boolean {
    switch (part.type) {
      case 'text-delta':
        this.shownText += part.text
        return true
      case 'start-step':
        this.shownText = ''
        return true
      case 'reset-step':
        this.shownText = ''
        // Otherwise the page's last step is still the one before, which must stay.
        return this.#stepHasParts
      case 'tool-call':
        if (part.invalid) this.#invalidCalls.add(part.toolCallId)
        return true
      case 'tool-error':
        return part.providerExecuted === true || !this.#invalidCalls.delete(part.toolCallId)
      case 'finish-step':
        if (part.finishReason === 'error' || part.finishReason === 'interrupted') {
          this.failure ??= { error: new Error('the model’s stream ended before its answer did') }
          return false
        }
        this.failure = undefined
        this.shownText = part.finishReason === 'tool-calls' ? '' : undefined
        return true
      case 'error':
        this.failure = part
        return false
      case 'abort':
        this.failure = { error: new Error(part.reason ?? 'the call was cancelled') }
        this.isAborted = true
        return false
      default:
        return true
    }
  }

  /** A handler that only logs, or that throws, leaves the text masked. */
  #mask(error: unknown, { onError }: UiOptions): string {
    try {
      const text: unknown = onError?.(error)
      return typeof text === 'string' ? text : MASKED_ERROR
    } catch {
      return MASKED_ERROR
    }
  }
}
