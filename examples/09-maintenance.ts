// Look after a store: check it, mend it, shrink it, export a session, and delete what is old.
import { diagnose, exportSession, open, pruneSessions, repairSession, vacuum } from 'turnlog'

await using log = await open()
const session = log.sessions.create()
await log
  .recorder(session)
  .run({ prompt: 'Hello.', config: { provider: 'example', model: 'scripted' }, model: () => 'Hi.' })
await log.sessions.release(session)

const { faults } = await diagnose(log)
for (const { sessionId, kind } of faults) {
  if (sessionId && kind === 'damaged') console.log(await repairSession(log, sessionId, { dryRun: true }))
}
console.log(await vacuum(log, { ids: [session.id] }))
for await (const text of exportSession(log, session.id, { format: 'md' })) process.stdout.write(text)
console.log(await pruneSessions(log, { before: Date.now() - 90 * 86_400_000, dryRun: true }))
