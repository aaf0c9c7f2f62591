import type { AgentInputItem, CallModelInputFilter } from '@openai/agents-core'
import { type Fields, fieldsOf } from '../../events/json.ts'
import type { Turnlog } from '../../open.ts'
import type { ModelRequest } from '../../recorder/model-call.ts'
import type { Session } from '../../session/session.ts'
import { toItems } from './from-blocks.ts'
import { itemsIn } from './history.ts'
import { inCallOrder } from './result-order.ts'

type Asked = Parameters<CallModelInputFilter>[0]
type ModelData = Asked['modelData']

/** A user's item is known by its role and a call's by its id, whatever has been cut out of either. */
const skeletonOf = (items: readonly Fields[]): string =>
  JSON.stringify(
    items.flatMap(({ role, callId, type }) =>
      role === 'user' ? [role] : String(type).startsWith('function_call') ? [callId] : [],
    ),
  )

/** The input of one run's requests: the SDK's own list, until the log has replaced some of what is in it. */
export class RunInput {
  readonly #log: Turnlog
  readonly #session: Session
  readonly #filter: CallModelInputFilter | undefined
  #hadSecondTry = false
  #provider: string
  #asked: Asked | undefined

  constructor(log: Turnlog, session: Session, provider: string, filter: CallModelInputFilter | undefined) {
    this.#log = log
    this.#session = session
    this.#provider = provider
    this.#filter = filter
  }

  async forStep(asked: Asked): Promise<ModelData> {
    this.#asked = asked
    return this.#filtered(
      this.#hadSecondTry ? await itemsIn(this.#log, this.#session.surfaceNodes, this.#provider) : undefined,
    )
  }

  async forSecondTry({ messages, config }: ModelRequest): Promise<AgentInputItem[]> {
    this.#provider = config.provider
    this.#hadSecondTry = true
    return (await this.#filtered(await toItems(messages, config.provider, this.#log.blobs))).input
  }

  /** The log's items cannot stand for a list from which a handoff's filter has taken something. */
  async #filtered(fromLog: Fields[] | undefined): Promise<ModelData> {
    const asked = this.#asked!
    const own = inCallOrder(asked.modelData.input.map(fieldsOf))
    const input = fromLog && skeletonOf(fromLog) === skeletonOf(own) ? fromLog : own
    const modelData = { ...asked.modelData, input: input as AgentInputItem[] }
    return (await this.#filter?.({ ...asked, modelData })) ?? modelData
  }
}
