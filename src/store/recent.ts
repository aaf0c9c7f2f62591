/** Puts an entry last in a map, and forgets the first once there are more than `most`. */
export function keepRecent<Key, Value>(map: Map<Key, Value>, key: Key, value: Value, most: number): Value {
  map.delete(key)
  if (map.set(key, value).size > most) map.delete(map.keys().next().value!)
  return value
}
