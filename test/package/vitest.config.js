import { defineConfig } from 'vitest/config'
import main from '../../vitest.config.js'

export default defineConfig({ test: { ...main.test, hookTimeout: 300_000, include: ['test/package/installed.js'] } })
