// Does one piece of upkeep, and kills itself at the nth call to the disk, before or after it is made.
import { importSession, moveSession, nodeFileSystem, open, removeSessions, repairSession, vacuum } from 'turnlog'

const [root, work, nth, file] = process.argv.slice(2)
let points = 0
const mayDie = (result) => (points++ === Number(nth) && process.kill(process.pid, 'SIGKILL'), result)
const watched = Object.entries(nodeFileSystem).map(([name, call]) => [
  name,
  async (...args) => mayDie(await call(...mayDie(args))),
])
const log = await open(root, { fileSystem: Object.fromEntries(watched) })
const force = { force: true }
const WORK = {
  repair: () => repairSession(log, 's', force),
  vacuum: () => vacuum(log, force),
  mv: () => moveSession(log, 's', '/new', force),
  rm: () => removeSessions(log, ['s'], force),
  import: () => importSession(log, { file }),
}
await WORK[work]()
