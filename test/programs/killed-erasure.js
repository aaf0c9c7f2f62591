// Erases a text from the session "chat", and kills itself before or after the nth step that changes the store.
import { eraseText, open } from 'turnlog'

const [location, secret, nth] = process.argv.slice(2)
const log = await open(location, { leaseMs: 200 })
const { backend } = log.sessions.core.engine
let points = 0
const mayDie = (result) => (points++ === Number(nth) && process.kill(process.pid, 'SIGKILL'), result)

function watch(target, names) {
  for (const name of names.filter((each) => target[each])) {
    const call = target[name].bind(target)
    target[name] = async (...args) => mayDie(await call(...mayDie(args)))
  }
  return target
}
const { lock } = backend
backend.lock = async (...args) => watch(await lock(...args), ['replace'])
watch(backend.journal, ['add', 'finish'])
watch(backend.blobs, ['moveReferences', 'release'])
watch(await backend.openSearchIndex(), ['erase'])
await eraseText(log, 'chat', secret)
await log.close()
