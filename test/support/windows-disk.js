// A disk that refuses what Windows does, by libuv's src/win/fs.c. It learns what is open from Linux's /proc.
import fs from 'node:fs'
import { onTestFinished } from 'vitest'
import { nodeFileSystem } from '../../src/index.ts'
import { systemError } from './failing-disk.js'

const flagsOf = (fd) => Number.parseInt(/flags:\s*(\d+)/.exec(fs.readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8'))[1], 8)
const isReadOnly = (fd) => (flagsOf(fd) & (fs.constants.O_WRONLY | fs.constants.O_RDWR)) === 0

const openPaths = () =>
  fs.readdirSync('/proc/self/fd').flatMap((fd) => {
    const link = `/proc/self/fd/${fd}`
    return fs.existsSync(link) ? fs.readlinkSync(link) : []
  })

const RULES = {
  // Opening to append takes away the right to write anywhere else.
  truncate: (fd) => !isReadOnly(fd) && (flagsOf(fd) & fs.constants.O_APPEND) === 0,
  // FlushFileBuffers needs a handle that may write, which a folder's is not.
  sync: (fd) => !isReadOnly(fd),
  // MoveFileExW replaces no folder and no open file, and moves no folder that holds an open file.
  rename: (from, to) =>
    !fs.statSync(to, { throwIfNoEntry: false })?.isDirectory() &&
    !openPaths().some((path) => path === to || path.startsWith(`${from}/`)),
}

/** For the rest of the test, the process also says that it is on Windows. `refused` names each call that broke a rule. */
export function windowsDisk() {
  const platform = Object.getOwnPropertyDescriptor(process, 'platform')
  Object.defineProperty(process, 'platform', { value: 'win32' })
  onTestFinished(() => void Object.defineProperty(process, 'platform', platform))
  const disk = { ...nodeFileSystem, refused: [] }
  for (const [name, allows] of Object.entries(RULES))
    disk[name] = async (...args) => {
      if (allows(...args)) return nodeFileSystem[name](...args)
      disk.refused.push(name)
      throw systemError('EPERM')
    }
  return disk
}
