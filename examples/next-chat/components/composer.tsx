import { convertFileListToFileUIParts, type FileUIPart } from 'ai'
import { type KeyboardEvent, type ReactNode, useState } from 'react'

interface Props {
  readonly isBusy: boolean
  onSend(prompt: { text: string; files: FileUIPart[] }): void
  onStop(): void
}

export function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== 'Enter' || event.shiftKey || event.nativeEvent.isComposing) return
  event.preventDefault()
  event.currentTarget.form?.requestSubmit()
}

export function Composer({ isBusy, onSend, onStop }: Props): ReactNode {
  const [text, setText] = useState('')
  const [files, setFiles] = useState<FileUIPart[]>([])
  const canSend = !isBusy && text.trim() !== ''

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault()
        if (!canSend) return
        onSend({ text, files })
        setText('')
        setFiles([])
      }}
    >
      <textarea
        autoFocus
        aria-label="Message"
        placeholder="Write a message"
        value={text}
        onChange={({ target }) => setText(target.value)}
        onKeyDown={submitOnEnter}
      />
      <label className="button quiet">
        {files.map(({ filename }) => filename).join(', ') || 'Attach'}
        <input
          type="file"
          multiple
          accept="image/*,application/pdf"
          onChange={async ({ target }) => {
            setFiles(await convertFileListToFileUIParts(target.files ?? undefined))
            target.value = ''
          }}
        />
      </label>
      {isBusy ? (
        <button key="stop" type="button" onClick={onStop}>
          Stop
        </button>
      ) : (
        <button key="send" className="primary" disabled={!canSend}>
          Send
        </button>
      )}
    </form>
  )
}
