import type { Tool, ToolSet } from 'ai'
import { asJson } from '../../events/json.ts'
import { ABORT_GRACE_MS, untilAborted } from '../../store/abort.ts'
import { Relay } from '../../chat/relay.ts'

interface ExecuteOptions {
  readonly toolCallId: string
  readonly abortSignal?: AbortSignal
}
type Execute = (input: unknown, options: ExecuteOptions) => unknown

/** Runs `work` once the call is durable, and stores the output that it gives. */
export type RunCall = (id: string, work: (signal: AbortSignal) => Promise<unknown>) => Promise<void>

const isAsyncIterable = (value: unknown): value is AsyncIterable<unknown> =>
  typeof value === 'object' && value !== null && Symbol.asyncIterator in value

const errorText = (error: unknown): string =>
  typeof error === 'string' || error instanceof Error ? String(error) : (JSON.stringify(error) ?? 'unknown error')

function recordedExecute(tool: Tool, runCall: RunCall): Execute {
  const execute = (tool.execute as Execute).bind(tool)

  async function run(input: unknown, options: ExecuteOptions, onPreview?: (value: unknown) => void): Promise<unknown> {
    const { toolCallId } = options
    let output: unknown
    let thrown: { error: unknown } | undefined
    await runCall(toolCallId, async (signal) => {
      const work = async (): Promise<void> => {
        const given = await execute(input, options)
        if (!isAsyncIterable(given)) output = given
        else for await (output of given) onPreview?.(output)
      }
      try {
        // The SDK's own timeouts come through this signal. A tool that ignores it must not hold the session for ever.
        await untilAborted(work(), options.abortSignal ?? signal, ABORT_GRACE_MS)
      } catch (error) {
        if (signal.aborted) throw error
        thrown = { error }
        return { type: 'error-text', value: errorText(error) }
      }
      if (tool.toModelOutput) return tool.toModelOutput({ toolCallId, input, output })
      return typeof output === 'string' ? { type: 'text', value: output } : { type: 'json', value: asJson(output) }
    })
    if (thrown) throw thrown.error
    return output
  }

  // The SDK must be told at once whether previews will come, which is before the tool may be called.
  if (tool.execute!.constructor.name !== 'AsyncGeneratorFunction') return (input, options) => run(input, options)
  return (input, options) => {
    const previews = new Relay<unknown>()
    run(input, options, (value) => previews.pass(value)).then(
      () => previews.end(),
      (error: unknown) => previews.fail(error),
    )
    return previews.stream
  }
}

export const recordedTools = (tools: ToolSet, runCall: RunCall): ToolSet =>
  Object.fromEntries(
    Object.entries(tools).map(([name, tool]) => [
      name,
      tool.execute ? { ...tool, execute: recordedExecute(tool, runCall) } : tool,
    ]),
  ) as ToolSet
