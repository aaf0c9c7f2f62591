import type { VNode } from 'preact'
import type { MessageEntry, RequestView, Step } from '../../api.ts'
import { go, hrefOf, numberIn } from '../address.ts'
import { get } from '../client.ts'
import { count, counted, roughly } from '../format.ts'
import { useKeys } from '../hooks.ts'
import { Feed } from '../parts/feed.tsx'
import { Banner, Bar, Empty, Failure, Waiting } from '../parts/states.tsx'
import { useAnswer } from '../requests.ts'
import { Changes } from './changes.tsx'
import { Message } from './message.tsx'
import { Settings } from './settings.tsx'
import type { ViewProps } from './view.ts'

function StepPicker({
  id,
  request: { number, stepCount, step },
  asked,
}: {
  id: string
  request: RequestView
  asked: number
}): VNode {
  const last = stepCount === undefined ? Infinity : stepCount + 1
  // From the step that was asked for, so that a key which is held down does not wait for each answer.
  const show = (wanted: number): void =>
    go(hrefOf({ session: id, view: 'model', step: wanted < last ? Math.max(1, wanted) : undefined }), { replace: true })
  const from = Math.min(asked, last)
  useKeys({ '[': () => show(from - 1), ']': () => show(from + 1), Home: () => show(1), End: () => show(Infinity) })
  return (
    <div class="toolbar">
      <button aria-label="Previous step" disabled={from === 1} onClick={() => show(from - 1)}>
        ←
      </button>
      <button aria-label="Next step" disabled={from === last} onClick={() => show(from + 1)}>
        →
      </button>
      <h2>{step ? `Turn ${step.turn}${step.step > 0 ? `, step ${step.step}` : ''}` : 'The next request'}</h2>
      <span class="about">
        {stepCount !== undefined &&
          (step ? `${count(number)} of ${count(stepCount)}` : `after ${counted(stepCount, 'step')}`)}
        {step?.contextTokens !== undefined && ` · ${roughly(step.contextTokens)} tokens in`}
      </span>
      {step && <a href={hrefOf({ session: id, at: step.askedAt ?? 'end' })}>In the transcript</a>}
      {stepCount !== undefined && (
        <input
          type="range"
          aria-label="Step"
          min={1}
          max={last}
          value={from}
          onInput={(event) => show(event.currentTarget.valueAsNumber)}
        />
      )}
    </div>
  )
}

const silenceOf = ({ step, tools }: Step): string =>
  step === 0
    ? 'This turn has no step.'
    : tools.length > 0
      ? 'This step only settled the calls of an earlier answer.'
      : 'This step only stored messages.'

export function ModelView({ id, news, address }: ViewProps): VNode {
  const choice = { step: numberIn(address, 'step'), at: numberIn(address, 'at') }
  // A step is shown as soon as the outline reaches it. The rest of the outline is needed only to count the steps.
  const rest = useAnswer('types', { id })
  const { data: request, error, progress, isStale } = useAnswer('request', { id, ...choice }, `${news} ${!rest.data}`)
  if (!request) return error ? <Failure error={error} /> : <Waiting progress={progress} />

  const { number, step, messageCount, firstAdded, generation } = request
  const firstNew = (items: MessageEntry[]): number => items.findIndex(({ isNew }) => isNew)
  return (
    <>
      <StepPicker id={id} request={request} asked={isStale && choice.step ? choice.step : number} />
      {isStale && progress && <Bar progress={progress} />}
      <Banner error={error} />
      {step?.isSilent ? (
        <Empty heading="No request was sent">{silenceOf(step)}</Empty>
      ) : (
        <div class="split model">
          <aside>
            <Changes id={id} request={request} />
            <Settings settings={request.settings} />
          </aside>
          <div class="pane">
            <h3>
              {counted(messageCount, 'message')}
              {step?.ending === 'interrupted' &&
                step.model?.to === undefined &&
                ', which a crash may have kept from being sent'}
            </h3>
            <Feed
              key={`${number} ${generation}`}
              label="Messages"
              at={firstAdded}
              news={messageCount}
              load={(position) => get('messages', { id, step: number, ...position })}
              keyOf={({ key }) => key}
              row={(entry) => <Message id={id} entry={entry} isVerbatim />}
              targetIn={firstNew}
              empty={<Empty heading="No messages" />}
            />
          </div>
        </div>
      )}
    </>
  )
}
