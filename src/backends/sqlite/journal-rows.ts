import type { Intent, MaintenanceJournal } from '../../contract/journal.ts'
import type { Connection } from './connection.ts'

export const journalRows = (connection: Connection): MaintenanceJournal => ({
  add: ({ token, kind, sessionId, tenantKey }) =>
    connection.write(
      (database) => void database.run('INSERT INTO intents VALUES (?, ?, ?, ?)', token, kind, sessionId, tenantKey),
      {
        synced: true,
      },
    ),
  pending: async () =>
    (await connection.read((database) =>
      database.all<Intent>('SELECT token, kind, id AS sessionId, tenant_key AS tenantKey FROM intents'),
    )) ?? [],
  finish: (intents) =>
    connection.write(
      (database) => {
        for (const { token } of intents) database.run('DELETE FROM intents WHERE token = ?', token)
      },
      { synced: false },
    ),
})
