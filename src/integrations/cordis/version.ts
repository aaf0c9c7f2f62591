// The manifest allows any version, because a range would keep turnlog out of every application that has another.
import manifest from '@deepseek-ai/cordis/package.json' with { type: 'json' }

if (!manifest.version.startsWith('4.'))
  throw new Error(`turnlog/cordis needs @deepseek-ai/cordis 4, and found ${manifest.version}`)
