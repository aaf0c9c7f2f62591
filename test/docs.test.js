import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { pathOf, runNode } from './support/processes.js'
import { inStore, scratch } from './support/stores.js'

const examples = readdirSync(pathOf('examples')).filter((name) => name.endsWith('.ts'))
const pages = [
  'README.md',
  ...readdirSync(pathOf('docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
]
const read = (relative) => readFileSync(pathOf(relative), 'utf8')

test.each(examples)('examples/%s runs and stores a session', async (name) => {
  const store = scratch()
  const result = runNode(['--import', 'tsx', pathOf(`examples/${name}`)], {
    env: { ...process.env, TURNLOG_STORE: store },
  })
  expect(result).toMatchObject({ status: 0, stdout: expect.stringMatching(/\w/) })
  expect(await inStore(store, ({ persistence }) => persistence.list())).not.toEqual([])
})

test.each(pages)('%s: each line of TypeScript is from an example, and each link leads somewhere', (page) => {
  const compiled = new Set(examples.flatMap((name) => read(`examples/${name}`).split('\n')).map((line) => line.trim()))
  const samples = [...read(page).matchAll(/^```ts\n([^]*?)^```/gm)].flatMap(([, code]) => code.split('\n'))
  expect(samples.filter((line) => !compiled.has(line.trim()))).toEqual([])
  const links = [...read(page).matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, link]) => link)
  expect(links.filter((link) => !existsSync(pathOf(join(dirname(page), link))))).toEqual([])
})
