// Fails if an import points up the layers of docs/architecture.md, or if a layer that must do no I/O could.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, sep } from 'node:path'

/** From the bottom up. Parts on one line may import each other. */
const LAYERS = [
  ['events'],
  ['session'],
  ['contract'],
  ['store'],
  ['backends'],
  ['recorder', 'recovery', 'projections', 'titles', 'edits', 'query', 'telemetry', 'maintenance'],
  ['location.ts', 'options.ts', 'open.ts'],
  ['index.ts', 'cli', 'viewer', 'integrations', 'testing'],
]
const WITHOUT_IO = ['events', 'session']
const PURE_MODULES = ['zod/mini', 'zod/v4/locales/en.js', 'node:util', 'node:path', 'node:v8', 'node:vm']

const partOf = (file: string): string => file.split(sep)[0]!
const isInPage = (file: string): boolean => file.startsWith(join('viewer', 'page', sep))
const levelOf = (part: string): number => LAYERS.findIndex((layer) => layer.includes(part))

function faultOf(file: string, specifier: string): string | undefined {
  const part = partOf(file)
  if (!specifier.startsWith('.')) {
    return WITHOUT_IO.includes(part) && !PURE_MODULES.includes(specifier) ? `${part} must do no I/O` : undefined
  }
  const path = relative('src', join('src', dirname(file), specifier))
  if (isInPage(file) !== isInPage(path) && path !== join('viewer', 'api.ts'))
    return 'the page and the server share only api.ts'
  const target = partOf(path)
  if (levelOf(target) > levelOf(part)) return `${target} is above ${part}`
  const isFeature = levelOf(part) === levelOf('recorder')
  return isFeature && target === 'backends' ? 'a feature reads events through the store' : undefined
}

const faults = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap((file) => {
    if (levelOf(partOf(file)) < 0) return [`src/${file} is in no layer`]
    const imports = readFileSync(join('src', file), 'utf8').matchAll(/(?:\bfrom |^import |\bimport\()'([^']+)'/gm)
    return [...imports].flatMap(([, specifier]) => {
      const fault = faultOf(file, specifier!)
      return fault ? [`src/${file} imports ${specifier}: ${fault}`] : []
    })
  })

for (const fault of faults) console.error(fault)
process.exitCode = faults.length > 0 ? 1 : 0
