import type { NoteKind, Notes } from '../../store/backend.ts'
import { readSealed, writeSealed } from './derived-files.ts'
import { derivedFolder } from './paths.ts'

/** One small file for each note. Reading or writing it takes less time than handing that to another thread would. */
export function noteFiles(root: string): Notes {
  const pathOf = (kind: NoteKind, id: string): string => `${derivedFolder(root, id)}/${kind}`
  const readNow = (kind: NoteKind, id: string): unknown => readSealed(pathOf(kind, id), 1).values[0]
  return {
    readNow,
    read: async (kind, ids) => ids.map((id) => readNow(kind, id)),
    write: async (kind, id, value) => writeSealed(root, pathOf(kind, id), value),
  }
}
