import { readdirSync } from 'node:fs'
import { dirname, join } from 'node:path'
import type { Salvage } from '../../contract/files.ts'
import { idOfFolderName, properFolder } from './paths.ts'
import { salvage } from './salvage.ts'
import { inspectFolder, type SessionFolder } from './session-folder.ts'

/** A project's name loses characters, so a neighbour's header is asked first. Either leads back to this folder. */
function cwdOfProject(root: string, project: string): string | undefined {
  const neighbours = readdirSync(join(root, project)).map((name) => inspectFolder(root, `${project}/${name}`)?.header)
  const neighbour = neighbours.find((header) => header && dirname(properFolder(header)) === project)
  const inner = /^--(.*)--$/.exec(project)?.[1]
  return neighbour ? neighbour.cwd : inner && `/${idOfFolderName(inner)}`
}

export function salvageOf(root: string, { folder, fileName }: SessionFolder): Salvage {
  return { parts: salvage(join(root, folder, fileName)), guessCwd: () => cwdOfProject(root, dirname(folder)) }
}
