export { type Chat, type ChatOptions, crashSafe } from './chat.ts'
export { asModel, type ModelOptions } from './as-model.ts'
export { asSummarizer, asTitleModel, asTools } from './bridges.ts'
export type { StoredChat } from './load.ts'
