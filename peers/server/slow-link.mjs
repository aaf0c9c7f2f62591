import { once } from 'node:events'
import { connect, createServer } from 'node:net'

/** A proxy to a database that holds each request for a millisecond, and counts them. */
export async function slowLink(location) {
  const url = new URL(location)
  const { port, hostname } = url
  const link = { roundTrips: 0 }
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port, host: hostname, noDelay: true })
    let isAnswered = true
    client.on('data', (data) => {
      if (isAnswered) link.roundTrips++
      isAnswered = false
      setTimeout(() => upstream.write(data), 1)
    })
    upstream.on('data', () => (isAnswered = true)).pipe(client)
    for (const socket of [client, upstream])
      socket.on('error', () => {}).on('close', () => (client.destroy(), upstream.destroy()))
  }).listen(0, hostname)
  await once(server.unref(), 'listening')
  url.port = server.address().port
  return Object.assign(link, { location: url.href })
}
