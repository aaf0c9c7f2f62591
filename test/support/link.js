import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { onTestFinished } from 'vitest'

/**
 * Stands between a store and its server. While `losesAnswers` is above 0, a write arrives and its answer does not.
 * `silence` makes the connections that are open swallow everything, as after a failover, and `cut` closes them.
 */
export async function unreliableLink(location) {
  const url = new URL(location)
  const { port } = url
  const sockets = new Set()
  const silent = new WeakSet()
  const link = {
    losesAnswers: 0,
    cut: () => sockets.forEach((socket) => socket.destroy()),
    silence: () => sockets.forEach((socket) => silent.add(socket)),
  }
  const server = createServer((client) => {
    const upstream = connect(port, '127.0.0.1')
    let isDoomed = false
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      socket.setNoDelay().on('error', () => {})
      sockets.add(socket.on('close', () => silent.has(socket) || other.destroy()))
    }
    client.on('data', (data) => {
      if (silent.has(client)) return
      if (data.includes('AS stored') && link.losesAnswers > 0) isDoomed = link.losesAnswers-- > 0
      upstream.write(data)
    })
    upstream.on('data', (data) => {
      if (silent.has(client)) return
      // "Z" is the server saying that the transaction is over.
      if (!isDoomed) client.write(data)
      else if (data.at(-6) === 0x5a) client.destroy()
    })
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => (link.cut(), void server.close()))
  url.port = server.address().port
  return Object.assign(link, { location: url.href })
}
