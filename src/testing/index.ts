// For people who write a backend: the checks that the built-in ones pass. The contract itself is `turnlog/backend`.
export { backendContract, type ContractCase, type MakeStore } from './contract.ts'
