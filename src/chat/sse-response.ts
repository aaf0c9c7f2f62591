// The SDK's own response passes each chunk through three streams if it keeps the connection alive, and this through one.
import type { UiChunk } from '../conversation/page/protocol.ts'

export interface UiResponseInit extends ResponseInit {
  /** The longest time for which the stream stays silent. */
  readonly keepAliveMs?: number
}

/** A slow tool leaves a stream silent, and servers close a silent connection: Bun does after ten seconds. */
const KEEP_ALIVE_MS = 5000
const COMMENT = ': keep-alive\n\n'
const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache',
  connection: 'keep-alive',
  'x-vercel-ai-ui-message-stream': 'v1',
  'x-accel-buffering': 'no',
}
const encoder = new TextEncoder()

function sseBody(chunks: ReadableStream<UiChunk>, keepAliveMs: number): ReadableStream<Uint8Array> {
  const reader = chunks.getReader()
  let timer: ReturnType<typeof setInterval> | undefined
  let isWaiting = false
  const stopTimer = (): void => {
    clearInterval(timer)
    timer = undefined
  }
  const keepAlive = (body: ReadableStreamDefaultController<Uint8Array>): void => {
    // A response that nobody reads must not keep a timer.
    if (!isWaiting) stopTimer()
    else if (body.desiredSize! > 0) body.enqueue(encoder.encode(COMMENT))
  }
  return new ReadableStream({
    // Some servers hold the headers back until the body has begun.
    start: (body) => body.enqueue(encoder.encode(COMMENT)),
    async pull(body) {
      timer ??= setInterval(keepAlive, keepAliveMs, body)
      isWaiting = true
      try {
        const { done, value } = await reader.read()
        body.enqueue(encoder.encode(`data: ${done ? '[DONE]' : JSON.stringify(value)}\n\n`))
        if (done) {
          stopTimer()
          body.close()
        }
      } catch (error) {
        stopTimer()
        body.error(error)
      }
      isWaiting = false
    },
    cancel(reason) {
      stopTimer()
      return reader.cancel(reason)
    },
  })
}

export function sseResponse(
  chunks: ReadableStream<UiChunk>,
  { keepAliveMs = KEEP_ALIVE_MS, ...init }: UiResponseInit = {},
): Response {
  const headers = new Headers(init.headers)
  for (const [name, value] of Object.entries(HEADERS)) if (!headers.has(name)) headers.set(name, value)
  return new Response(sseBody(chunks, keepAliveMs), { ...init, headers })
}
