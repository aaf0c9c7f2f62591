import type { AgentInputItem, CallModelInputFilter } from '@openai/agents-core'
import type { Fields } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import { providerMessages, type ProviderTarget } from '../../recorder/provider-messages.ts'
import { signerOf } from '../../recorder/provider-quirks.ts'
import type { EditContext } from '../../recorder/step.ts'
import { asLogged, CarriedEdit } from '../adapter/edits.ts'
import { itemsOfEach } from './from-blocks.ts'
import type { ItemTurn } from './item-turn.ts'
import { inCallOrder } from './result-order.ts'
import { toMessage } from './to-blocks.ts'

type Asked = Parameters<CallModelInputFilter>[0]

export interface InputOptions {
  readonly filter: CallModelInputFilter | undefined
  readonly omitsReasoningIds: boolean
}

/** The input of one run's requests. It is built from the log, with the changes that a handoff's filter has made. */
export class RunInput {
  wasFilteredByHandoff = false
  /** What the latest request is to be sent with, if that is no longer what the SDK was given for its step. */
  rebuilt: AgentInputItem[] | undefined
  readonly options: InputOptions
  readonly #items: ItemTurn
  #current: AgentInputItem[] = []
  #step: { asked: Asked; target: ProviderTarget } | undefined
  /** What handoffs have made of the log's messages. */
  #handedOver: CarriedEdit<Fields> | undefined
  #isHandoffNew = false

  constructor(items: ItemTurn, options: InputOptions) {
    this.#items = items
    this.options = options
  }

  /** Says that the SDK's own list, at the next step, has been through a handoff's filter. */
  noteFilteredHandoff(): void {
    this.wasFilteredByHandoff = this.#isHandoffNew = true
  }

  async forStep(asked: Asked, target: ProviderTarget): Promise<Asked['modelData']> {
    const { run } = this.#items
    await this.#items.adopt(asked.modelData.input, { isComplete: true })
    this.#step = { asked, target }
    this.rebuilt = undefined
    if (this.#isHandoffNew) {
      const logged = providerMessages(run.session, target)
      this.#handedOver = new CarriedEdit(logged, await this.#render(logged), inCallOrder(asked.modelData.input))
      this.#isHandoffNew = false
    }
    await run.beginStep()
    return this.#filtered(providerMessages(run.session, target))
  }

  /** The `edit` of each request, which tells the log what the filters changed. */
  readonly edit = async (logged: Message[], { isRebuilt }: EditContext): Promise<Message[]> => {
    if (isRebuilt) this.rebuilt = (await this.#filtered(logged)).input
    if (!this.options.filter && !this.wasFilteredByHandoff) return logged
    const convert = async (item: Fields): Promise<Omit<Message, 'id'>> =>
      toMessage(await this.#items.stored(item), this.#step!.target.provider!)
    return asLogged<Fields>(logged, await this.#render(logged), this.#current, convert)
  }

  async #render(messages: readonly Message[]): Promise<Fields[][]> {
    const rendered = await itemsOfEach(messages, signerOf(this.#step!.target), this.#items.run.files)
    const withoutId = ({ id, ...item }: Fields): Fields =>
      item.type === 'reasoning' || id === undefined ? item : { id, ...item }
    return this.options.omitsReasoningIds ? rendered.map((items) => items.map(withoutId)) : rendered
  }

  async #filtered(logged: readonly Message[]): Promise<Asked['modelData']> {
    const { asked } = this.#step!
    const rendered = await this.#render(logged)
    const input = (await this.#handedOver?.applyTo(logged, rendered)) ?? rendered.flat()
    const given = { ...asked.modelData, input: input as AgentInputItem[] }
    const modelData = (await this.options.filter?.({ ...asked, modelData: given })) ?? given
    this.#current = modelData.input
    return modelData
  }
}
