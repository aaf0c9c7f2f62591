// For people who write a backend: the contract that it must meet, and the checks that the built-in ones pass.
export type * from '../store/backend.ts'
export { CHECKPOINT_VERSION } from '../store/backend.ts'
export type * from '../store/search-index.ts'
export type { RecordSource } from '../session/event-log.ts'
export { backendContract, type ContractCase, type MakeStore } from './contract.ts'
