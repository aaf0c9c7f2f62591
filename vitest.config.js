import { defineConfig } from 'vitest/config'

export default defineConfig({
  test: {
    include: ['test/**/*.test.js'],
    maxWorkers: '100%',
    testTimeout: 120_000,
    globalSetup: ['test/support/global-setup.js'],
    setupFiles: ['test/support/setup.js'],
  },
})
