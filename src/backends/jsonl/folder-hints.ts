// In a store with many projects, each writer records where it puts an id, so that others need not try every project.
import { appendFileSync, readFileSync, rmSync } from 'node:fs'
import { FILE_MODE } from '../folders.ts'
import { makeFoldersFor } from './derived-files.ts'
import { DERIVED_FOLDER, idFolderName } from './paths.ts'

const pathOf = (root: string, id: string): string => `${root}/${DERIVED_FOLDER}/projects/${idFolderName(id)}`

/** Returns whether the hint was stored. Hints are appended, so that two processes that create one id see each other. */
export function addHint(root: string, id: string, project: string): boolean {
  try {
    makeFoldersFor(root, pathOf(root, id))
    appendFileSync(pathOf(root, id), `\n${project}`, { mode: FILE_MODE })
    return true
  } catch {
    return false
  }
}

export function hintedProjects(root: string, id: string): string[] {
  try {
    return readFileSync(pathOf(root, id), 'utf8').match(/^(--[\w.~-]*--|_no-cwd)$/gm) ?? []
  } catch {
    return []
  }
}

export const removeHints = (root: string, id: string): void => rmSync(pathOf(root, id), { force: true })
