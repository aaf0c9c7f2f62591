import { availableParallelism } from 'node:os'
import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

export default defineConfig({
  // The example backend imports the package by name, and its errors must be the classes that the source under test has.
  resolve: { alias: { 'turnlog/backend': fileURLToPath(new URL('src/contract/index.ts', import.meta.url)) } },
  test: {
    include: ['test/**/*.test.js'],
    // Many tests mostly wait, for a lease, a browser or a process.
    maxWorkers: Math.ceil(availableParallelism() * 1.5),
    testTimeout: 120_000,
    globalSetup: ['test/support/global-setup.js'],
    setupFiles: ['test/support/setup.js'],
  },
})
