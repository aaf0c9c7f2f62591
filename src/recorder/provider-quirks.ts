// What single providers ask of a list of messages. A provider is known by the request's config.
import { createHash } from 'node:crypto'
import { NO_PROVIDER } from '../conversation/reasons.ts'
import type { Message } from '../events/shapes.ts'

/** Who made the model, if its id says so: `anthropic/claude-…` at a gateway, or `us.anthropic.claude-…` at Bedrock. */
function vendorOf(provider: string, model: string): string | undefined {
  if (/bedrock/i.test(provider)) return /([a-z]+\d*)\.[a-z][^.]*(?:\.\d[^.]*)*$/.exec(model)?.[1]
  const vendor = /(?:^|:)(?!models\/)([\w-]+)\//.exec(model)?.[1]
  return vendor ?? (/vertex/i.test(provider) ? /^[a-z]+/.exec(model)?.[0] : undefined)
}

/** Names whose rules and signatures hold for a model: its provider, and behind a gateway also its vendor. */
export function signerOf({ provider, model }: { readonly provider?: unknown; readonly model?: unknown }): string {
  const vendor = typeof model === 'string' ? vendorOf(String(provider), model) : undefined
  return vendor ? `${String(provider)}/${vendor}` : String(provider)
}

const isMistral = (provider = ''): boolean => /mistral|codestral/i.test(provider)

/** Anthropic binds each block of reasoning to all that came before it in its request. */
export const bindsReasoning = (provider = ''): boolean => /anthropic|claude/i.test(provider)

/** Mistral takes only ids of nine letters and digits. */
export const callIdFor = (provider: string | undefined, id: string): string =>
  !isMistral(provider) || /^[A-Za-z\d]{9}$/.test(id) ? id : createHash('sha256').update(id).digest('hex').slice(0, 9)

/** Mistral takes no user message directly after a result, which is what a turn that was cut off leaves. */
export function inTurnOrder(provider: string | undefined, messages: Message[]): Message[] {
  if (!isMistral(provider)) return messages
  return messages.flatMap((message, index): Message[] => {
    const isAfterResult = messages[index - 1]?.source.kind === 'tool'
    if (!isAfterResult || message.role !== 'user' || message.source.kind === 'tool') return [message]
    const source = { kind: 'model', provider: NO_PROVIDER, model: 'notice' } as const
    return [
      {
        id: `before-${message.id}`,
        role: 'assistant',
        content: [{ type: 'text', text: '[No answer was given.]' }],
        source,
      },
      message,
    ]
  })
}
