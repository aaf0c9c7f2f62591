import { mkdirSync } from 'node:fs'
import { dirname } from 'node:path'

export const FOLDER_MODE = 0o700
export const FILE_MODE = 0o600

/** Makes a private folder and any above it. Returns the folders that gained an entry, which is not durable yet. */
export function makeFolders(folder: string): string[] {
  const highest = mkdirSync(folder, { recursive: true, mode: FOLDER_MODE })
  const changed: string[] = []
  for (let made = folder; highest && made.length >= highest.length; made = dirname(made)) changed.push(dirname(made))
  return changed
}
