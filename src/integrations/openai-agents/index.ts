import './version.ts'

export { type Chat, type ChatOptions, crashSafe } from './chat.ts'
export { asSummarizer, asTitleModel, asTools } from './bridges.ts'
export { safeToRepeat } from '../adapter/safe-to-repeat.ts'
export { type AgentContext, type AgentRun, chatRoutes, type ChatRoutesOptions } from './routes.ts'
export type { ChatStatus, StoredChat } from '../../chat/load.ts'
