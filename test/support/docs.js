import { readdirSync, readFileSync } from 'node:fs'
import { pathOf } from './processes.js'

export const read = (relative) => readFileSync(pathOf(relative), 'utf8')

export const pages = [
  'README.md',
  ...readdirSync(pathOf('docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
]

export const blocksIn = (page) =>
  Array.from(read(page).matchAll(/^```(\w*)\n([^]*?)^```/gm), ([, language, code]) => ({ language, code }))

export const samplesIn = (page, wanted) =>
  blocksIn(page).flatMap(({ language, code }) => (language === wanted ? code : []))
