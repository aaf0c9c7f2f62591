import { defineConfig } from 'vitest/config'
import main from '../vitest.config.js'

export default defineConfig({ test: { ...main.test, globalSetup: [], include: ['peers/interop/*.test.js'] } })
