// Where the reader is in a view, kept by item, so that it holds when items come and go above it.
import { useMemo } from 'preact/hooks'
import { type Address, type Parameters, queryOf } from './address.ts'

export interface Place {
  /** Of the first item in sight. */
  readonly key: string
  /** How many pixels of that item are above the top of the view. */
  readonly offset: number
  /** What has to be loaded to have the item: a position in a log, or a count of rows. */
  readonly position: number
}

export interface Bookmark {
  readonly saved: Place | undefined
  save(place: Place): void
}

function read(name: string): Place | undefined {
  return (JSON.parse(sessionStorage.getItem(name) ?? 'null') as Place | null) ?? undefined
}

/**
 * Back and a reload return to the place of their own entry in the history. A tab returns to the last place in its view,
 * unless the address names a target.
 */
export function useBookmark({ entry, query, visit }: Address, view: Parameters): Bookmark {
  const ofView = `turnlog.place ${queryOf(view)}`
  return useMemo(() => {
    const ofEntry = `${ofView} ${entry}`
    return {
      saved: read(ofEntry) ?? (query.has('at') ? undefined : read(ofView)),
      save(place) {
        for (const name of [ofEntry, ofView]) sessionStorage.setItem(name, JSON.stringify(place))
      },
    }
  }, [ofView, visit])
}

export const forgetPlaces = (): void => sessionStorage.clear()
