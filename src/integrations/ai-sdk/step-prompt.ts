// The SDK turns messages into a model's prompt before it calls the model, and downloads links while it does. A step that
// has links, or is tried a second time, gets its prompt here instead, where a failure counts as the request's refusal.
import type { Experimental_DownloadFunction as DownloadFunction, ModelMessage } from 'ai'
import { convertToLanguageModelPrompt } from 'ai/internal'
import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf, itemsOf } from '../../events/json.ts'
import { isFilePart } from '../../formats/ai-sdk-files.ts'
import { whileBuilding } from '../../recorder/error-kinds.ts'
import type { CallOptions, SdkModel } from './model-output.ts'

const mayBeLink = (part: Fields): boolean => isFilePart(part) && fieldsOf(part.data).type !== 'data'

const resultPartsOf = ({ output }: Fields): Fields[] => {
  const { type, value } = fieldsOf(output)
  return type === 'content' ? itemsOf(value).map(fieldsOf) : []
}

export const mayHaveLinks = (messages: readonly ModelMessage[]): boolean =>
  messages.some((message) => blocksOf(message).some((part) => mayBeLink(part) || resultPartsOf(part).some(mayBeLink)))

/** Tells the SDK to download nothing. */
export const EVERY_URL = { '*/*': [/^/] }

export async function withMessages(
  model: SdkModel,
  options: CallOptions,
  messages: ModelMessage[],
  download: DownloadFunction | undefined,
): Promise<CallOptions> {
  const prompt = await whileBuilding(
    convertToLanguageModelPrompt({
      prompt: { instructions: undefined, messages },
      supportedUrls: await model.supportedUrls,
      download,
      abortSignal: options.abortSignal,
      provider: model.provider.split('.')[0],
    }),
  )
  const countSystem = (list: CallOptions['prompt']): number => list.filter(({ role }) => role === 'system').length
  const instructions = options.prompt.slice(0, countSystem(options.prompt) - countSystem(prompt))
  return { ...options, prompt: [...instructions, ...prompt] }
}
