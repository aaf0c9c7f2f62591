import { nodeFileSystem } from '../../src/index.ts'

export const systemError = (code) => Object.assign(new Error(`${code}: injected`), { code })

/**
 * The real disk, but for the calls that `faultOf(name, index)` gives an error code. With `short`, half of a write
 * lands before the disk is full.
 */
export function failingDisk(faultOf) {
  const failed = []
  let index = 0
  const wrap = ([name, real]) => [
    name,
    async (...args) => {
      const fault = faultOf(name, index++)
      if (!fault) return real(...args)
      failed.push(name)
      if (fault === 'short' && name === 'write') await real(args[0], args[1].subarray(0, args[1].length >> 1))
      throw systemError(fault === 'short' ? 'ENOSPC' : fault)
    },
  ]
  return { ...Object.fromEntries(Object.entries(nodeFileSystem).map(wrap)), failed }
}
