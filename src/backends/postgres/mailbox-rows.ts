import type { Letter, Mailbox } from '../../contract/mailbox.ts'
import type { Server } from './server.ts'

export const mailboxRows = ({ query, select }: Server): Mailbox => ({
  post: async ({ token, sessionId, body }) =>
    void (await query(
      'INSERT INTO $schema.letters VALUES ($1, $2, $3) ON CONFLICT DO NOTHING',
      token,
      sessionId,
      body,
    )),
  letters: () => select<Letter>('SELECT token, id AS "sessionId", body FROM $schema.letters ORDER BY token'),
  remove: async (tokens) => void (await query('DELETE FROM $schema.letters WHERE token = ANY ($1)', tokens)),
})
