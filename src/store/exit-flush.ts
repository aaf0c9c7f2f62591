// Batch timers do not keep the process alive. Instead, what is waiting is stored when the event loop runs dry.

const jobs = new Set<() => void>()

function runJobs(): void {
  for (const job of jobs) job()
}

/** Calls `job` each time the process is about to end by itself. Returns the function that stops that. */
export function beforeExit(job: () => void): () => void {
  if (jobs.size === 0) process.on('beforeExit', runJobs)
  jobs.add(job)
  return () => {
    if (jobs.delete(job) && jobs.size === 0) process.off('beforeExit', runJobs)
  }
}
