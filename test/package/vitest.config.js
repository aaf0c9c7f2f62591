import { defineConfig } from 'vitest/config'
import main from '../../vitest.config.js'

export default defineConfig({
  test: {
    ...main.test,
    hookTimeout: 400_000,
    globalSetup: [...main.test.globalSetup, 'test/package/pack.js'],
    include: ['test/package/*.check.js'],
  },
})
