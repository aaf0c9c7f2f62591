// The manifest allows any version, because a range would keep turnlog out of every application that has another.
import manifest from 'ai/package.json' with { type: 'json' }

const [major, minor = 0] = manifest.version.split('.').map(Number)
if (major !== 7 || minor < 1)
  throw new Error(`turnlog/ai-sdk needs ai 7.1 or a later 7, and found ${manifest.version}: run "npm install ai@7"`)
