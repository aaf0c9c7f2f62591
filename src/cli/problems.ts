import { odditiesOf } from '../projections/wording.ts'
import type { StoreProblem } from '../contract/backend.ts'
import type { ReadLog } from '../store/reader.ts'
import { tell } from './output.ts'

/** Says on stderr what a reader of this log should know. */
export const tellOddities = (read: ReadLog): void => odditiesOf(read).forEach(tell)

export function tellProblems(problems: readonly StoreProblem[] = []): void {
  for (const { message } of problems) tell(message)
}
