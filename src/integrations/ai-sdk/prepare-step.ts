import type { LanguageModel, ModelMessage } from 'ai'
import type { ChatRun } from '../../chat/chat-run.ts'
import { blocksOf } from '../../events/content.ts'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import type { Files } from '../../formats/ai-sdk-files.ts'
import { type Change, messageWithChanges } from '../../recorder/notices.ts'
import { providerMessages, type ProviderTarget } from '../../recorder/provider-messages.ts'
import { signerOf } from '../../recorder/provider-quirks.ts'
import type { EditContext } from '../../recorder/step.ts'
import { asLogged, CarriedEdit } from '../adapter/edits.ts'
import { modelFor } from './as-model.ts'
import { type CallSettings, checkRecordable, type StepOptions } from './call-settings.ts'
import { convertEach, joined, toModelMessages, toOutput, withResultsJoined } from './from-blocks.ts'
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
    const [run, files, settings] = [this.#run, this.#files, this.#settings]
    const given = providerMessages(run.session, targetOf(options.model))
    const givenSigner = signerOf(targetOf(options.model))
    const history = await this.#withCarried(given, givenSigner)
    const chosen: Fields & { messages?: ModelMessage[]; model?: LanguageModel } = fieldsOf(
      await settings.prepareStep?.({ ...options, messages: history }),
    )
    checkRecordable({ providerOptions: chosen.providerOptions })
    // It is called once for each step, because it may have effects. A second try or a summary gets its change from here.
    if (chosen.messages)
      this.#carried = new CarriedEdit(
        given,
        await this.#render(given, givenSigner),
        chosen.messages.flatMap(oneResultEach),
      )
    const model = chosen.model ? modelFor(chosen.model) : options.model
    const signer = signerOf(targetOf(model))
    const first =
      signer === givenSigner
        ? (chosen.messages ?? history)
        : await this.#withCarried(providerMessages(run.session, targetOf(model)), signer)
    const hasLinks = mayHaveLinks(first)
    let messages = first

    const edit: Step['edit'] = async (logged, { isRebuilt, changes }) => {
      if (isRebuilt) messages = await this.#withCarried(logged, signer, changes)
      if (!settings.prepareStep) return logged
      const convert = (message: ModelMessage): Promise<Omit<Message, 'id'>> => toMessage(message, model.provider, files)
      return asLogged(logged, await this.#render(logged, signer), messages.flatMap(oneResultEach), convert)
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

  async #withCarried(
    logged: readonly Message[],
    signer: string,
    changes?: EditContext['changes'],
  ): Promise<ModelMessage[]> {
    const change = async (item: ModelMessage, made: readonly Change[]): Promise<ModelMessage[]> => {
      if (item.role === 'system') return [item]
      const message: Message = { id: 'edited', ...(await toMessage(item, signer, this.#files)) }
      const changed = messageWithChanges(message, made)
      if (changed === message) return [item]
      const [result] = item.role === 'tool' ? item.content : []
      if (result?.type !== 'tool-result') return (await this.#render([changed], signer)).flat()
      const output = await toOutput(blocksOf(changed)[0]!, this.#files)
      return joined([{ role: 'tool', content: [{ ...result, output }] }])
    }
    const rendered = await this.#render(logged, signer)
    return withResultsJoined((await this.#carried?.applyTo(logged, rendered, { changes, change })) ?? rendered.flat())
  }

  /** Each of the log's messages as the SDK's, in new objects, because `prepareStep` may change those that it is given. */
  async #render(logged: readonly Message[], signer: string): Promise<ModelMessage[][]> {
    return (await convertEach(logged, signer, this.#files)).map((message) => joined([message]))
  }
}
