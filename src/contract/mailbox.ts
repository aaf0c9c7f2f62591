/** Something that one process asks of whichever process owns a session. */
export interface Letter {
  /** Unique, and in order of time when sorted. It has only digits and the letters a to f. */
  readonly token: string
  readonly sessionId: string
  /** JSON. It may hold the user's text. */
  readonly body: string
}

/**
 * Lets a session be renamed or labelled while another process is writing it. A letter need not survive a crash, because
 * its sender waits for it to be taken. Without a mailbox, the sender waits until the session is released.
 */
export interface Mailbox {
  post(letter: Letter): Promise<void>
  /** In order of token. There are seldom any. */
  letters(): Promise<Letter[]>
  remove(tokens: readonly string[]): Promise<void>
}
