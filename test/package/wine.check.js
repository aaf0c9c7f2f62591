// Node for Windows, under Wine. Wine allows truncating a file that is open for appending, which Windows does not, so
// test/backends/other-systems.test.js holds the code to that rule.
import { existsSync, readFileSync, cpSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { pathOf } from '../support/processes.js'
import { project, tarball } from './support.js'

const { folder, env, run, install } = project()

test.runIf(process.env.TURNLOG_REQUIRE_SERVERS || existsSync('/usr/bin/wine'))(
  'recording, crashes, locks and maintenance work on Windows',
  { timeout: 400_000 },
  async () => {
    await install(`npm install ${tarball}`)
    // Under Wine 8, releases after Node 22 do not start, and Node 22 starts only if its output goes to files.
    await run(
      'micromamba create --quiet --yes --prefix ./node --platform win-64 --override-channels --channel conda-forge nodejs=22',
      { env: process.env },
    )
    cpSync(pathOf('test/package/programs/on-windows.js'), join(folder, 'on-windows.js'))
    const inWine = { env: { ...env, WINEPREFIX: join(folder, 'wine'), WINEDEBUG: '-all' } }
    await run('wine winecfg -v win10', inWine)
    await run('wine node/node.exe on-windows.js > output 2>&1 < /dev/null; wineserver -w', inWine)
    const lines = readFileSync(join(folder, 'output'), 'utf8').trim().split(/\r?\n/)
    expect(lines.filter((line) => !line.startsWith('ok win32: '))).toEqual(['done'])
    expect(lines.length).toBeGreaterThan(20)
  },
)
