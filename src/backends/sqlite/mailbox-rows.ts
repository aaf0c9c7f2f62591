import type { Letter, Mailbox } from '../../contract/mailbox.ts'
import type { Connection } from './connection.ts'

export function mailboxRows(connection: Connection): Mailbox {
  const write = async (sql: string, ...values: string[]): Promise<void> =>
    void (await connection.write((database) => database.run(sql, ...values), { synced: false }))
  const sql = 'SELECT token, id AS sessionId, body FROM letters ORDER BY token'
  return {
    post: ({ token, sessionId, body }) => write('INSERT INTO letters VALUES (?, ?, ?)', token, sessionId, body),
    letters: async () => (await connection.read((database) => database.all<Letter>(sql))) ?? [],
    remove: (tokens) =>
      write('DELETE FROM letters WHERE token IN (SELECT value FROM json_each(?))', JSON.stringify(tokens)),
  }
}
