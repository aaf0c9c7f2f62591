// Prints how many sessions match. Given a spare store, it first gives up root's right to write anywhere.
import { open } from 'turnlog'

const [location, query, spareStore] = process.argv.slice(2)
if (spareStore && process.getuid() === 0) {
  // Another user may not be able to read the packages, so what search needs is loaded first.
  await open(spareStore).then((spare) => spare.query.updateIndex().finally(spare.close))
  process.setuid(65_534)
}
const log = await open(location)
const { items } = await log.query.searchSessions({ query, limit: 100 })
await log.query.summarizeSessions()
await log.close()
console.log(items.length)
