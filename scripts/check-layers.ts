// Fails if an import points up the layers of docs/architecture.md, if folders import each other, if a layer that must do
// no I/O could, or if a framework is imported outside its adapter.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, sep } from 'node:path'

const FEATURES = ['recorder', 'projections', 'edits', 'titles', 'telemetry', 'query', 'recovery', 'maintenance']

/** From the bottom up. Parts on one line may import each other, as long as that makes no cycle. */
const LAYERS = [
  ['events'],
  ['session'],
  ['conversation'],
  ['contract'],
  ['store'],
  ['backends'],
  ...FEATURES.map((feature) => [feature]),
  ['location.ts', 'options.ts', 'open.ts'],
  ['formats'],
  ['chat'],
  ['integrations'],
  ['index.ts', 'cli', 'viewer', 'testing'],
]
const WITHOUT_IO = ['events', 'session', 'conversation']
const PURE_MODULES = ['zod/mini', 'zod/v4/locales/en.js', 'node:crypto', 'node:util', 'node:path', 'node:v8', 'node:vm']
const FRAMEWORK = /^(ai($|\/)|@ai-sdk\/|@openai\/|@deepseek-ai\/)/

const partOf = (file: string): string => file.split(sep)[0]!
const isInPage = (file: string): boolean => file.startsWith(join('viewer', 'page', sep))
const levelOf = (part: string): number => LAYERS.findIndex((layer) => layer.includes(part))
const targetOf = (file: string, specifier: string): string => relative('src', join('src', dirname(file), specifier))

function faultOf(file: string, specifier: string): string | undefined {
  const part = partOf(file)
  if (!specifier.startsWith('.')) {
    if (FRAMEWORK.test(specifier) && part !== 'integrations') return 'only an integration may import a framework'
    return WITHOUT_IO.includes(part) && !PURE_MODULES.includes(specifier) ? `${part} must do no I/O` : undefined
  }
  const path = targetOf(file, specifier)
  if (isInPage(file) !== isInPage(path) && path !== join('viewer', 'api.ts'))
    return 'the page and the server share only api.ts'
  const target = partOf(path)
  if (levelOf(target) > levelOf(part)) return `${target} is above ${part}`
  return FEATURES.includes(part) && target === 'backends' ? 'a feature reads events through the store' : undefined
}

/** The two folders in which the paths part. A folder's own files and its subfolders count as one, so they give none. */
function foldersBetween(file: string, target: string): [from: string, to: string] | undefined {
  const [from, to] = [dirname(file).split(sep), dirname(target).split(sep)]
  const depth = from.findIndex((name, index) => name !== to[index]) + 1
  if (depth === 0 || depth > to.length || from[0] === '.' || to[0] === '.') return undefined
  return [join(...from.slice(0, depth)), join(...to.slice(0, depth))]
}

function cyclesIn(edges: readonly (readonly [string, string])[]): string[] {
  const leadsTo = (start: string, goal: string): boolean => {
    const reached = new Set([start])
    for (const folder of reached) for (const [from, to] of edges) if (from === folder) reached.add(to)
    return reached.has(goal)
  }
  const inCycles = edges.filter(([from, to]) => leadsTo(to, from))
  return [...new Set(inCycles.map(([from, to]) => `src/${from} imports src/${to}, which leads back to it`))]
}

const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) => /\.tsx?$/.test(file))
const imports = files.flatMap((file) => {
  const found = readFileSync(join('src', file), 'utf8').matchAll(/(?:\bfrom |^import |\bimport\()'([^']+)'/gm)
  return [...found].map(([, specifier]) => ({ file, specifier: specifier! }))
})
const edges = imports.flatMap(({ file, specifier }) => {
  const edge = specifier.startsWith('.') && foldersBetween(file, targetOf(file, specifier))
  return edge ? [edge] : []
})
const faults = [
  ...files.filter((file) => levelOf(partOf(file)) < 0).map((file) => `src/${file} is in no layer`),
  ...imports.flatMap(({ file, specifier }) => {
    const fault = faultOf(file, specifier)
    return fault ? [`src/${file} imports ${specifier}: ${fault}`] : []
  }),
  ...cyclesIn([...new Map(edges.map((edge) => [edge.join(), edge])).values()]),
]

for (const fault of faults) console.error(fault)
process.exitCode = faults.length > 0 ? 1 : 0
