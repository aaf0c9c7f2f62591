// What differs from one system or runtime to another.
import { messageOf } from '../events/errors.ts'

/** It is asked each time, so that tests can hold the code to Windows' rules on any system. */
export const isWindows = (): boolean => process.platform === 'win32'

/** Loads a package that stands in for a part of Node that Node 20 lacks. No bundler sees it, so none fails on it. */
export function loadStandIn<Module>(specifier: string, lack: string, install: string): Module | Error {
  try {
    // In a CommonJS bundle, import.meta is empty.
    return process.getBuiltinModule('node:module').createRequire(import.meta.url ?? __filename)(specifier)
  } catch (cause) {
    const reason = messageOf(cause).split('\n')[0]
    const advice = `use Node 22.16 or later, or run "npm install ${install}" with install scripts allowed`
    return new Error(`Node ${process.versions.node} has no ${lack}: ${advice} (${reason})`, { cause })
  }
}
