import { join } from 'node:path'
import { statIfPresent } from './file-system.ts'
import { FolderLock } from './folder-lock.ts'
import { removeTemporaryFiles } from './replace-log.ts'
import { inspectFolder } from './session-folder.ts'

/** Removes what a process left that was killed while it created or deleted a log: a folder with no log and no owner. */
export function removeIfAbandoned(root: string, folder: string): void {
  const path = join(root, folder)
  const lock = statIfPresent(path)?.isDirectory() && !inspectFolder(root, folder) && FolderLock.tryTake(path)
  if (!lock) return
  try {
    removeTemporaryFiles(path)
  } finally {
    if (inspectFolder(root, folder)) lock.release()
    else lock.releaseAndRemove()
  }
}
