import { BlockAssembler } from '../events/assembler.ts'
import type { Usage } from '../events/shapes.ts'
import { ModelError } from './failures.ts'
import { isStream, type ModelOutput, toAnswer, toChunk, type WholeAnswer } from './model-call.ts'

/** What a model function returned, read to its end and not recorded. */
export async function answerOf(output: ModelOutput, signal: AbortSignal): Promise<WholeAnswer> {
  if (!isStream(output)) return toAnswer(output)
  const assembler = new BlockAssembler()
  let finishReason: string | undefined
  let usage: Usage | undefined
  for await (const given of output) {
    signal.throwIfAborted()
    const chunk = toChunk(given)
    assembler.add(chunk)
    if (chunk.type === 'usage') usage = chunk.usage
    if (chunk.type !== 'finish') continue
    if ('failure' in chunk.reason) throw new ModelError(chunk.reason.failure)
    finishReason = chunk.reason.kind
  }
  return { content: assembler.blocks, finishReason, usage }
}
