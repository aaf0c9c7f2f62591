import { randomUUID } from 'node:crypto'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { join } from 'node:path'

/** A random id that is the same for each of a user's processes. Where it cannot be kept, it lasts for this one. */
export function anonymousUserId(): string {
  const folder = join(homedir(), '.turnlog')
  const path = join(folder, 'anonymous-user-id')
  const fresh = randomUUID()
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 })
    writeFileSync(path, fresh, { flag: 'wx', mode: 0o600 })
  } catch {
    // It is there already, or cannot be written.
  }
  try {
    return /^[\da-f-]{36}$/.exec(readFileSync(path, 'utf8').trim())?.[0] ?? fresh
  } catch {
    return fresh
  }
}
