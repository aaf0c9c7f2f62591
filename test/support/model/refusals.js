// The failures that the docs allow. Reports give only the message of a problem, so all are known by their messages.
const MESSAGES = {
  locked: /is owned by/,
  absent: /was not found in this store/,
  exists: /already exists|the target has a different session/,
  lost: /can no longer be written: its lease ran out/,
  running: /cannot fork .* inside turn/,
}

const ALLOWED = {
  turn: ['locked', 'lost'],
  fork: ['locked', 'lost', 'absent', 'exists'],
  forkStored: ['locked', 'lost', 'absent', 'exists', 'running'],
  search: [],
  vacuum: ['lost'],
  move: ['locked', 'lost', 'absent'],
  prune: ['locked', 'lost'],
  remove: ['locked', 'lost', 'absent'],
  copy: ['locked', 'lost', 'absent', 'exists'],
}

export const refusalOf = (failure) =>
  failure && Object.keys(MESSAGES).find((key) => MESSAGES[key].test(failure.message))

const failuresOf = ({ error, result }) => (error ? [error] : (result?.problems ?? []))

export const unexpectedFailures = (call) =>
  failuresOf(call).filter((failure) => !ALLOWED[call.kind].includes(refusalOf(failure)))

/** A deletion says so if it removed the log and could not finish. */
export const isHalfDone = ({ message }) => message.includes('was deleted, but')

/** Whether the call stopped at a point that nobody knows, so that any part of it may have happened. */
export const wasInterrupted = (call) =>
  call.isKilled === true || failuresOf(call).some((failure) => refusalOf(failure) === 'lost' || isHalfDone(failure))
