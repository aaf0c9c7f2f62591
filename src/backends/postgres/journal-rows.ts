import type { Intent, MaintenanceJournal } from '../../contract/journal.ts'
import type { Server } from './server.ts'

export const journalRows = ({ query, select }: Server): MaintenanceJournal => ({
  // Even if this commit is not synced, it reaches the disk before any later one that is.
  add: async ({ token, kind, sessionId, tenantKey }) =>
    void (await query(
      'INSERT INTO $schema.intents VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING',
      token,
      kind,
      sessionId,
      tenantKey,
    )),
  pending: () =>
    select<Intent>('SELECT token, kind, id AS "sessionId", tenant_key AS "tenantKey" FROM $schema.intents'),
  finish: async (intents) =>
    void (await query(
      'DELETE FROM $schema.intents WHERE token = ANY ($1)',
      intents.map(({ token }) => token),
    )),
})
