import { fieldsOf } from '../../events/json.ts'

/** Marks a tool whose call may be run again, with the same call id, after a crash has cut it off. Returns that tool. */
export const safeToRepeat = <Tool extends object>(tool: Tool): Tool => Object.assign(tool, { safeToRepeat: true })

export const isMarkedSafe = (tool: unknown): boolean => fieldsOf(tool).safeToRepeat === true
