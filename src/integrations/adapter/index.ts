// What the adapters for agent frameworks share, for writing another.
export { loadBinary, storeBinary } from './binary.ts'
export { asBlock } from './blocks.ts'
export { ChatRun, type ChatRunOptions } from './chat-run.ts'
export { asLogged } from './edits.ts'
export { type Ask, summarizerOf, titleModelOf } from './plain-requests.ts'
export { Relay } from './relay.ts'
export { unusedCallId } from '../../recorder/model-call.ts'
export { NO_PROVIDER, retract } from '../../recorder/replacements.ts'
