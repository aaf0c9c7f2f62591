import { existsSync, readdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { blocksIn, pages, read, samplesIn } from './support/docs.js'
import { isThorough } from './support/effort.js'
import { pathOf, runNode } from './support/processes.js'
import { inStore, scratch } from './support/stores.js'

const examples = readdirSync(pathOf('examples')).filter((name) => name.endsWith('.ts'))
const sources = [...examples, ...readdirSync(pathOf('examples/chat')).map((name) => `chat/${name}`)]

test.each(examples.filter((name) => (isThorough ? name !== 'map-backend.ts' : /^(01|14|ai-sdk)/.test(name))))(
  'examples/%s runs and stores a session',
  async (name) => {
    const store = scratch()
    const result = runNode(['--import', 'tsx', pathOf(`examples/${name}`)], {
      env: { ...process.env, TURNLOG_STORE: store, DATABASE_URL: undefined },
    })
    expect(result).toMatchObject({ status: 0, stdout: expect.stringMatching(/\w/) })
    expect(await inStore(store, ({ persistence }) => persistence.list())).not.toEqual([])
  },
)

test.each(pages)('%s: each line of TypeScript is from an example, and each link leads somewhere', (page) => {
  const compiled = new Set(sources.flatMap((name) => read(`examples/${name}`).split('\n')).map((line) => line.trim()))
  const samples = samplesIn(page, 'ts').flatMap((code) => code.split('\n'))
  expect(samples.filter((line) => !compiled.has(line.trim()))).toEqual([])
  const links = [...read(page).matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, link]) => link)
  expect(links.filter((link) => !existsSync(pathOf(join(dirname(page), link))))).toEqual([])
})

const anchorsOf = (page) =>
  Array.from(read(page).matchAll(/^#+ (.*)$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )

test.each([...pages, 'CHANGELOG.md'])('%s: each link to a section finds its heading', (page) => {
  const links = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#([^)]+)\)/g)]
  const isFound = ([, file, anchor]) => anchorsOf(file ? join(dirname(page), file) : page).includes(anchor)
  expect(links.filter((link) => !isFound(link)).map(([link]) => link)).toEqual([])
})

// The catalog of events is generated from the schemas, and `npm run check` compares it with them.
test.each(pages.filter((page) => page !== 'docs/events.md'))(
  '%s: each sample is of a kind that is compiled here or run by test/package',
  (page) => {
    const isRun = ({ language, code }) => ['ts', 'sh', 'sql', 'json'].includes(language) || code.startsWith('<root>/')
    expect(blocksIn(page).filter((block) => !isRun(block))).toEqual([])
  },
)
