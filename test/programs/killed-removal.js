// Removes the session "doomed", and kills itself at the nth call to a capability of the backend, before or after it.
import { open, removeSessions } from 'turnlog'

const [location, nth] = process.argv.slice(2)
const log = await open(location, { leaseMs: 300 })
const { backend } = log.sessions.core
let points = 0
const mayDie = (result) => (points++ === Number(nth) && process.kill(process.pid, 'SIGKILL'), result)

function watch(target, names) {
  for (const name of names) {
    const call = target[name].bind(target)
    target[name] = async (...args) => mayDie(await call(...mayDie(args)))
  }
}
watch(backend.journal, ['add', 'finish'])
watch(backend.cache, ['clear'])
watch(backend.blobs, ['release'])
watch(await backend.openSearchIndex(), ['erase'])
await removeSessions(log, ['doomed'])
await log.close()
