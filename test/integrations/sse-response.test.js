import { createUIMessageStreamResponse } from 'ai'
import { expect, onTestFinished, test, vi } from 'vitest'
import { sseResponse } from '../../src/chat/sse-response.ts'

const COMMENT = ': keep-alive\n\n'

/** A response whose chunks the test gives, under a clock that the test moves. */
function controlled() {
  vi.useFakeTimers()
  onTestFinished(() => vi.useRealTimers())
  const source = { cancel: vi.fn() }
  const chunks = new ReadableStream({ start: (controller) => void (source.output = controller), cancel: source.cancel })
  const reader = sseResponse(chunks).body.getReader()
  return { ...source, reader, next: async () => new TextDecoder().decode((await reader.read()).value) }
}

test('the status, headers and frames are those of the SDK’s own response', async () => {
  const chunks = [{ type: 'start' }, { type: 'text-delta', id: 't', delta: 'a\n\ndata: 🦓\ud800' }, { type: 'finish' }]
  const headers = [
    ['Cache-Control', 'private'],
    ['set-cookie', 'a=1'],
    ['set-cookie', 'b=2'],
  ]
  const ours = sseResponse(ReadableStream.from(chunks), { status: 201, headers })
  const theirs = createUIMessageStreamResponse({ stream: ReadableStream.from(chunks), status: 201, headers })
  expect([ours.status, [...ours.headers]]).toEqual([theirs.status, [...theirs.headers]])
  expect(await ours.text()).toBe(COMMENT + (await theirs.text()))
})

test('a silent stream gets a comment every five seconds, and no timer outlives it', async () => {
  const { output, next } = controlled()
  expect(await next()).toBe(COMMENT)
  for (let times = 0; times < 3; times++) {
    await vi.advanceTimersByTimeAsync(5000)
    expect(await next()).toBe(COMMENT)
  }
  output.close()
  expect([await next(), vi.getTimerCount()]).toEqual(['data: [DONE]\n\n', 0])
})

test('a client that goes cancels the chunks, and a failure reaches the client', async () => {
  const left = controlled()
  await left.next()
  await vi.advanceTimersByTimeAsync(1)
  await left.reader.cancel('gone')
  expect([left.cancel.mock.calls, vi.getTimerCount()]).toEqual([[['gone']], 0])

  const failed = controlled()
  await failed.next()
  failed.output.error(new Error('the store is down'))
  await expect(failed.next()).rejects.toThrow('the store is down')
  expect(vi.getTimerCount()).toBe(0)
})

test('a response that is no longer read drops its timer, and is kept alive again once it is read', async () => {
  const { output, next } = controlled()
  await next()
  output.enqueue({ type: 'start' })
  await vi.advanceTimersByTimeAsync(5000)
  expect([vi.getTimerCount(), await next()]).toEqual([0, 'data: {"type":"start"}\n\n'])
  await vi.advanceTimersByTimeAsync(5000)
  expect(await next()).toBe(COMMENT)
})
