import { type ModelMessage, wrapLanguageModel } from 'ai'
import type { ChatRun } from '../../chat/chat-run.ts'
import { refuse } from '../../events/errors.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import { providerMessages } from '../../recorder/provider-messages.ts'
import { asLogged } from '../adapter/edits.ts'
import { type CallSettings, checkRecordable, type StepOptions } from './call-settings.ts'
import { convertEach, joined, toModelMessages } from './from-blocks.ts'
import type { SdkModel } from './model-output.ts'
import { recordedModel, type Step } from './recorded-model.ts'
import { EVERY_URL, mayHaveLinks, withMessages } from './step-prompt.ts'
import { toMessage } from './to-blocks.ts'

export const historyOf = ({ session }: ChatRun, provider: string, files: Files): Promise<ModelMessage[]> =>
  toModelMessages(providerMessages(session, { provider }), provider, files)

/** The log has a message for each result. */
const oneResultEach = (message: ModelMessage): ModelMessage[] =>
  message.role === 'tool' ? message.content.map((part) => ({ ...message, content: [part] })) : [message]

/** What the SDK is to use for one step: the log's messages, as the application changes them, and a model that is recorded. */
export async function prepareStep(
  run: ChatRun,
  files: Files,
  options: StepOptions,
  settings: CallSettings,
): Promise<Fields> {
  const choose = async (messages: ModelMessage[]): Promise<Fields & { messages?: ModelMessage[] }> =>
    fieldsOf(await settings.prepareStep?.({ ...options, messages }))
  const history = await historyOf(run, options.model.provider, files)
  const chosen = await choose(history)
  checkRecordable({ providerOptions: chosen.providerOptions })
  if (typeof chosen.model === 'string')
    refuse('prepareStep must give a model object, such as gateway(id), and not an id')
  const model = chosen.model ? wrapLanguageModel({ model: chosen.model as SdkModel, middleware: {} }) : options.model
  const { provider } = model
  let messages =
    chosen.messages ?? (provider === options.model.provider ? history : await historyOf(run, provider, files))
  const hasLinks = mayHaveLinks(messages)

  const edit: Step['edit'] = async (logged, { isSecondTry }) => {
    if (!settings.prepareStep && !isSecondTry) return logged
    const converted = await convertEach(logged, provider, files)
    // What the application keeps from the model must be kept from it the second time too.
    if (isSecondTry) messages = (chosen.messages && (await choose(joined(converted))).messages) ?? joined(converted)
    const rendered = converted.map((message) => joined([message]))
    return asLogged(logged, rendered, messages.flatMap(oneResultEach), (message) => toMessage(message, provider, files))
  }
  const first = messages
  const optionsFor: Step['optionsFor'] = (_, given) =>
    hasLinks || messages !== first ? withMessages(model, given, messages, settings.experimental_download) : given
  const ask: Step['ask'] = (request, answer) => run.ask(request, answer)
  return {
    ...chosen,
    messages,
    model: recordedModel(model, { ask, edit, files, optionsFor, supportedUrls: hasLinks ? EVERY_URL : undefined }),
  }
}
