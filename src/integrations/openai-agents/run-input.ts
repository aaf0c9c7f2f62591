import type { AgentInputItem, CallModelInputFilter } from '@openai/agents-core'
import type { Fields } from '../../events/json.ts'
import type { Message } from '../../events/shapes.ts'
import { providerMessages } from '../../recorder/provider-messages.ts'
import { asLogged } from '../adapter/edits.ts'
import { itemsOfEach } from './from-blocks.ts'
import type { ItemTurn } from './item-turn.ts'
import { inCallOrder } from './result-order.ts'
import { toMessage } from './to-blocks.ts'

type Asked = Parameters<CallModelInputFilter>[0]

export interface InputOptions {
  readonly filter: CallModelInputFilter | undefined
  readonly omitsReasoningIds: boolean
}

/** The input of one run's requests. It is built from the log, unless a handoff's filter has changed the SDK's own list. */
export class RunInput {
  wasFilteredByHandoff = false
  /** What the latest request is to be sent with. */
  current: AgentInputItem[] = []
  readonly options: InputOptions
  readonly #items: ItemTurn
  #step: { asked: Asked; provider: string } | undefined

  constructor(items: ItemTurn, options: InputOptions) {
    this.#items = items
    this.options = options
  }

  async forStep(asked: Asked, provider: string): Promise<Asked['modelData']> {
    const { run } = this.#items
    await this.#items.adopt(asked.modelData.input, { isComplete: true })
    await run.beginStep()
    this.#step = { asked, provider }
    return this.#filtered(await this.#render(providerMessages(run.session, { provider })))
  }

  /** The `edit` of each request, which tells the log what the filters changed. */
  readonly edit = async (logged: Message[], { isSecondTry }: { isSecondTry: boolean }): Promise<Message[]> => {
    if (!isSecondTry && !this.options.filter && !this.wasFilteredByHandoff) return logged
    const rendered = await this.#render(logged)
    if (isSecondTry) await this.#filtered(rendered)
    const convert = async (item: Fields): Promise<Omit<Message, 'id'>> =>
      toMessage(await this.#items.stored(item), this.#step!.provider)
    return asLogged<Fields>(logged, rendered, this.current, convert)
  }

  async #render(messages: readonly Message[]): Promise<Fields[][]> {
    const rendered = await itemsOfEach(messages, this.#step!.provider, this.#items.run.files)
    const withoutId = ({ id, ...item }: Fields): Fields =>
      item.type === 'reasoning' || id === undefined ? item : { id, ...item }
    return this.options.omitsReasoningIds ? rendered.map((items) => items.map(withoutId)) : rendered
  }

  async #filtered(rendered: Fields[][]): Promise<Asked['modelData']> {
    const { asked } = this.#step!
    const input = this.wasFilteredByHandoff ? inCallOrder(asked.modelData.input) : rendered.flat()
    const given = { ...asked.modelData, input: input as AgentInputItem[] }
    const modelData = (await this.options.filter?.({ ...asked, modelData: given })) ?? given
    this.current = modelData.input
    return modelData
  }
}
