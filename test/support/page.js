// The SDK's real chat client, with the state that its React binding keeps.
import { AbstractChat, DefaultChatTransport } from 'ai'

export const plain = (value) => JSON.parse(JSON.stringify(value))

const stateOf = (messages) => ({
  status: 'ready',
  error: undefined,
  messages,
  pushMessage(message) {
    this.messages = [...this.messages, structuredClone(message)]
  },
  popMessage() {
    this.messages = this.messages.slice(0, -1)
  },
  replaceMessage(index, message) {
    this.messages = this.messages.with(index, structuredClone(message))
  },
  snapshot: (value) => structuredClone(value),
})

/** `transport` has the options of `DefaultChatTransport`. */
export class Page extends AbstractChat {
  constructor(id, transport, messages = [], options = {}) {
    super({
      id,
      state: stateOf(messages),
      transport: new DefaultChatTransport({ api: 'http://chat.test/api/chat', ...transport }),
      ...options,
    })
  }

  get shown() {
    return plain(this.messages)
  }

  partsIn(state) {
    return (this.lastMessage?.parts ?? []).filter((part) => part.state === state)
  }
}

export const lastTwoMessages = ({ id, messages, trigger, messageId }) => ({
  body: { id, messages: messages.slice(-2), trigger, messageId },
})

const joinedText = (lines) =>
  lines.reduce(
    (all, line) =>
      line[0] === 'says' && all.at(-1)?.[0] === 'says'
        ? all.with(-1, ['says', all.at(-1)[1] + line[1]])
        : [...all, line],
    [],
  )

/** Who said what, and which calls were made, in a form that is the same for a page's messages and for a model's prompt. */
export function gist(messages) {
  const calls = new Set()
  return joinedText(
    messages.flatMap(({ role, parts, content = parts }) =>
      role === 'system' || role === 'tool'
        ? []
        : content.flatMap(({ type, text, toolCallId }) => {
            if (type === 'text') return text.trim() ? [[role === 'user' ? 'asks' : 'says', text]] : []
            return toolCallId && !calls.has(toolCallId) && calls.add(toolCallId) ? [['calls', toolCallId]] : []
          }),
    ),
  )
}

/**
 * A stream cannot change an earlier message. So where a prompt has settled a call that was waiting, only a reload shows
 * the outcome in the call's own message, and the live page has it at the start of the next answer, if at all.
 */
export function withoutEarlierOutcomes(messages) {
  const seen = new Set()
  const mayWait = ({ approval, type }) => approval !== undefined || type === 'tool-ask'
  return messages.map(({ parts, ...message }) => ({
    ...message,
    parts: parts.flatMap((part, index) => {
      const { toolCallId, type, input } = part
      const isBeforeSteps = !parts.slice(0, index).some((each) => each.type === 'step-start')
      if (toolCallId && seen.has(toolCallId) && isBeforeSteps) return []
      seen.add(toolCallId)
      return mayWait(part) ? { toolCallId, type, input } : part
    }),
  }))
}
