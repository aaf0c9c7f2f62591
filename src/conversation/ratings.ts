import { type Fields, isName } from '../events/json.ts'

export interface Rating {
  readonly value?: 'up' | 'down'
  /** At most 10,000 characters. */
  readonly comment?: string
}

/** The ratings that a conversation's messages were given. A rating outlasts a rewind. */
export class Ratings {
  /** Oldest first. A `null` removes the message's earlier rating. */
  readonly given: { messageId: string; readonly rating: Rating | null }[] = []

  /** Takes the payload of a `turnlog/rating` event. */
  add(data: Fields): void {
    const { messageId, seq: _, ...rating } = data
    if (isName(messageId)) this.given.push({ messageId, rating: Object.keys(rating).length > 0 ? rating : null })
  }

  rename(from: string, to: string): void {
    for (const each of this.given) if (each.messageId === from) each.messageId = to
  }

  get latest(): Map<string, Rating | null> {
    return new Map(this.given.map(({ messageId, rating }) => [messageId, rating]))
  }
}
