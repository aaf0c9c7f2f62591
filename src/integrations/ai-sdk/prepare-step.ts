import type { LanguageModel, ModelMessage } from 'ai'
import type { ChatRun } from '../../chat/chat-run.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import { providerMessages, type ProviderTarget } from '../../recorder/provider-messages.ts'
import { signerOf } from '../../recorder/provider-quirks.ts'
import { asLogged, CarriedEdit } from '../adapter/edits.ts'
import { modelFor } from './as-model.ts'
import { type CallSettings, checkRecordable, type StepOptions } from './call-settings.ts'
import { convertEach, joined, toModelMessages, withResultsJoined } from './from-blocks.ts'
import type { SdkModel } from './model-output.ts'
import { recordedModel, type Step } from './recorded-model.ts'
import { EVERY_URL, mayHaveLinks, withMessages } from './step-prompt.ts'
import { toMessage } from './to-blocks.ts'

export const targetOf = ({ provider, modelId }: SdkModel): ProviderTarget => ({ provider, model: modelId })

export const historyOf = ({ session }: ChatRun, target: ProviderTarget, files: Files): Promise<ModelMessage[]> =>
  toModelMessages(providerMessages(session, target), signerOf(target), files)

/** The log has a message for each result. */
const oneResultEach = (message: ModelMessage): ModelMessage[] =>
  message.role === 'tool' ? message.content.map((part) => ({ ...message, content: [part] })) : [message]

/** Prepares the steps of one call. As in the SDK, the messages that `prepareStep` returns carry on to later steps. */
export class StepPreparer {
  readonly #run: ChatRun
  readonly #files: Files
  readonly #settings: CallSettings
  #carried: CarriedEdit<ModelMessage> | undefined

  constructor(run: ChatRun, files: Files, settings: CallSettings) {
    this.#run = run
    this.#files = files
    this.#settings = settings
  }

  /** What the SDK is to use for one step: the log's messages, as the application changes them, and a model that is recorded. */
  async prepare(options: StepOptions): Promise<Fields> {
    const [run, files, settings, carried] = [this.#run, this.#files, this.#settings, this.#carried]
    const choose = async (
      messages: ModelMessage[],
    ): Promise<Fields & { messages?: ModelMessage[]; model?: LanguageModel }> =>
      fieldsOf(await settings.prepareStep?.({ ...options, messages }))
    const baseOf = (logged: readonly Message[], rendered: ModelMessage[][]): ModelMessage[] =>
      withResultsJoined(carried?.applyTo(logged, rendered) ?? rendered.flat())
    const historyFor = async (target: ProviderTarget): Promise<ModelMessage[]> => {
      const logged = providerMessages(run.session, target)
      return baseOf(logged, await this.#render(logged, signerOf(target)))
    }
    const history = await historyFor(targetOf(options.model))
    const chosen = await choose(history)
    checkRecordable({ providerOptions: chosen.providerOptions })
    const model = chosen.model ? modelFor(chosen.model) : options.model
    const signer = signerOf(targetOf(model))
    const isSameSigner = signer === signerOf(targetOf(options.model))
    const first = chosen.messages ?? (isSameSigner ? history : await historyFor(targetOf(model)))
    const hasLinks = mayHaveLinks(first)
    let messages = first

    const edit: Step['edit'] = async (logged, { isRebuilt }) => {
      if (!settings.prepareStep && !isRebuilt) return logged
      const rendered = await this.#render(logged, signer)
      if (isRebuilt) {
        const base = baseOf(logged, await this.#render(logged, signer))
        // What the application keeps from the model must be kept from it the second time too.
        messages = (chosen.messages && (await choose(base)).messages) ?? base
      }
      const items = messages.flatMap(oneResultEach)
      if (chosen.messages) this.#carried = new CarriedEdit(logged, rendered, items)
      return asLogged(logged, rendered, items, (message) => toMessage(message, model.provider, files))
    }
    const optionsFor: Step['optionsFor'] = (_, given) =>
      hasLinks || messages !== first ? withMessages(model, given, messages, settings.experimental_download) : given
    const ask: Step['ask'] = (request, answer) => run.ask(request, answer)
    return {
      ...chosen,
      messages,
      model: recordedModel(model, { ask, edit, files, optionsFor, supportedUrls: hasLinks ? EVERY_URL : undefined }),
    }
  }

  /** Each of the log's messages as the SDK's, in new objects, because `prepareStep` may change those that it is given. */
  async #render(logged: readonly Message[], signer: string): Promise<ModelMessage[][]> {
    return (await convertEach(logged, signer, this.#files)).map((message) => joined([message]))
  }
}
