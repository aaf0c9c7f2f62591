import type { AgentInputItem, CallModelInputFilter } from '@openai/agents-core'
import type { Fields } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import { type Change, messageWithChanges, wholeTextOf } from '../../recorder/notices.ts'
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
  #target: ProviderTarget = {}
  /** What handoffs have made of the log's messages. */
  #handedOver: CarriedEdit<Fields> | undefined
  /** What the application's filter made of them for this step. It is called once, because it may have effects. */
  #filtered: CarriedEdit<Fields> | undefined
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
    this.#target = target
    this.rebuilt = undefined
    if (this.#isHandoffNew) {
      const logged = providerMessages(run.session, target)
      this.#handedOver = new CarriedEdit(logged, await this.#render(logged), inCallOrder(asked.modelData.input))
      this.#isHandoffNew = false
    }
    await run.beginStep()
    const logged = providerMessages(run.session, target)
    const given = { ...asked.modelData, input: await this.#withCarried(this.#handedOver, logged) }
    const modelData = (await this.options.filter?.({ ...asked, modelData: given })) ?? given
    this.#current = modelData.input
    this.#filtered = this.options.filter && new CarriedEdit(logged, await this.#render(logged), modelData.input)
    return modelData
  }

  /** The `edit` of each request, which tells the log what the filters changed. */
  readonly edit = async (logged: Message[], { isRebuilt, changes }: EditContext): Promise<Message[]> => {
    if (isRebuilt)
      this.rebuilt = this.#current = await this.#withCarried(this.#filtered ?? this.#handedOver, logged, changes)
    if (!this.options.filter && !this.wasFilteredByHandoff) return logged
    return asLogged<Fields>(logged, await this.#render(logged), this.#current, this.#toMessage)
  }

  readonly #toMessage = async (item: Fields): Promise<Omit<Message, 'id'>> =>
    toMessage(await this.#items.stored(item), String(this.#target.provider))

  async #render(messages: readonly Message[]): Promise<Fields[][]> {
    const rendered = await itemsOfEach(messages, signerOf(this.#target), this.#items.run.files)
    const withoutId = ({ id, ...item }: Fields): Fields =>
      item.type === 'reasoning' || id === undefined ? item : { id, ...item }
    return this.options.omitsReasoningIds ? rendered.map((items) => items.map(withoutId)) : rendered
  }

  /** Makes the changes of a plain form to an item that a filter wrote. */
  readonly #change = async (item: Fields, changes: readonly Change[]): Promise<Fields[]> => {
    const message: Message = { id: 'edited', ...(await this.#toMessage(item)) }
    const changed = messageWithChanges(message, changes)
    if (changed === message) return [item]
    if (changed.source.kind !== 'tool') return (await this.#render([changed])).flat()
    const output = { type: 'text', text: wholeTextOf(changed) }
    return [item.type === 'function_call_result' ? { ...item, output } : item]
  }

  async #withCarried(
    carried: CarriedEdit<Fields> | undefined,
    logged: readonly Message[],
    changes?: EditContext['changes'],
  ): Promise<AgentInputItem[]> {
    const rendered = await this.#render(logged)
    const input = (await carried?.applyTo(logged, rendered, { changes, change: this.#change })) ?? rendered.flat()
    return input as AgentInputItem[]
  }
}
