import { test } from 'vitest'
import { backendContract } from '../../src/testing/index.ts'
import { onBackends } from '../support/backends.js'

onBackends((newStore) => {
  const makeStore = () => {
    const location = newStore()
    return () => location
  }
  for (const { name, run } of backendContract(makeStore)) test(name, run)
})
