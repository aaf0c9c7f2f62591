// What differs from one system or runtime to another.
import { messageOf } from '../events/errors.ts'

/** It is asked each time, so that tests can hold the code to Windows' rules on any system. */
export const isWindows = (): boolean => process.platform === 'win32'

/**
 * Loads a package that stands in for a part of Node that Node 20 lacks. No bundler sees it, so none fails on it.
 * It is an optional dependency, so npm leaves it out without an error if it cannot be built.
 */
export function loadStandIn<Module>(specifier: string, lack: string, nameAndVersion: string): Module | Error {
  let isInstalled = false
  try {
    // In a CommonJS bundle, import.meta is empty.
    const load = process.getBuiltinModule('node:module').createRequire(import.meta.url ?? __filename)
    const path = load.resolve(specifier)
    isInstalled = true
    return load(path)
  } catch (cause) {
    const reason = messageOf(cause).split('\n')[0]
    // Installing a package again does not run the install script that was blocked the first time.
    const [state, command] = isInstalled ? ['is not built', 'rebuild'] : ['is not installed', 'install']
    const advice = `run "npm ${command} ${nameAndVersion}" with install scripts allowed, or use Node 24`
    const problem = `Node ${process.versions.node} has no ${lack}, and the package that stands in for it ${state}`
    return new Error(`${problem}: ${advice} (${reason})`, { cause })
  }
}
