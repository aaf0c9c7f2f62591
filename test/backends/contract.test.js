import { describe, test } from 'vitest'
import { mapBackend, newMapStore } from '../../examples/map-backend.ts'
import { backendContract } from '../../src/testing/index.ts'
import { EVERY_BACKEND, onBackends } from '../support/backends.js'

onBackends((newStore) => {
  const makeStore = () => {
    const location = newStore()
    return () => location
  }
  for (const { name, run } of backendContract(makeStore)) test(name, run)
}, EVERY_BACKEND)

describe('a backend with only the required part', () => {
  const makeStore = () => {
    const store = newMapStore()
    return () => mapBackend(store)
  }
  for (const { name, run } of backendContract(makeStore)) test(name, run)
})
