import type { ComponentChildren, VNode } from 'preact'
import type { Progress, SessionState } from '../../api.ts'
import { isConnectionError, RequestError } from '../client.ts'
import { sentence } from '../format.ts'

const HEADINGS: Readonly<Record<number, string>> = {
  0: 'The server does not answer',
  400: 'That cannot be asked',
  401: 'This page needs its token',
  404: 'Not found',
  422: 'This session cannot be opened',
}

const headingOf = (error: Error): string =>
  (error instanceof RequestError && HEADINGS[error.status]) || 'Something went wrong'

export const Empty = ({ heading, children }: { heading: string; children?: ComponentChildren }): VNode => (
  <div class="state">
    <h2>{heading}</h2>
    <p>{children}</p>
  </div>
)

/** A failure to reach the server is shown once, for the whole page, which then gives `isOfConnection`. */
export const Failure = ({ error, isOfConnection = false }: { error: Error; isOfConnection?: boolean }): VNode | null =>
  isConnectionError(error) && !isOfConnection ? null : (
    <div class="state failure" role="alert">
      <h2>{headingOf(error)}</h2>
      <p>{sentence(error.message)}</p>
    </div>
  )

export const Alert = ({ error }: { error: Error }): VNode => (
  <p class="banner failure" role="alert">
    <strong>{headingOf(error)}.</strong> {sentence(error.message)}
  </p>
)

/** For a failure beside what was loaded before it. */
export const Banner = ({ error }: { error: Error | undefined }): VNode | null =>
  error && !isConnectionError(error) ? <Alert error={error} /> : null

export const Bar = ({ progress }: { progress: Progress }): VNode => (
  <progress value={progress.done} max={progress.total} />
)

export const Waiting = ({ text = 'Reading the log…', progress }: { text?: string; progress?: Progress }): VNode => (
  <div class="state waiting" role="status">
    <p>{text}</p>
    {progress && <Bar progress={progress} />}
  </div>
)

export const StateBadge = ({ state }: { state: SessionState }): VNode => <span class={`badge ${state}`}>{state}</span>
