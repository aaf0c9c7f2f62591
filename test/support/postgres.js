// Throwaway PostgreSQL and PgBouncer servers on loopback.
import { execFile, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import pg from 'pg'

const DEBIAN = '/usr/lib/postgresql'
const folders = [
  ...(existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => `${DEBIAN}/${version}/bin`) : []),
  ...process.env.PATH.split(':'),
  '/usr/sbin',
]
export const findProgram = (program) => folders.map((folder) => join(folder, program)).find((path) => existsSync(path))

export const missingPrograms = ['initdb', 'postgres', 'pgbouncer'].filter((program) => !findProgram(program))
export const hasPostgres = missingPrograms.every((program) => program === 'pgbouncer')
export const PASSWORD = 'pw-9f31c7'
/** Neither server will run as root. */
const user = process.getuid() === 0 ? { uid: 65_534, gid: 65_534 } : {}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

export async function sql(url, text) {
  const client = new pg.Client(url).on('error', () => {})
  await client.connect()
  return client.query(text).finally(() => client.end())
}

export const schemaOf = (url) => new URL(url).searchParams.get('schema')

/** Runs one of PostgreSQL's own programs, which know no `?schema=`, on a store's database. */
export const runClient = (program, url, ...args) =>
  promisify(execFile)(findProgram(program), ['-d', url.split('?')[0], ...args])

async function serve(program, args, cwd, url, stopSignal) {
  const child = spawn(findProgram(program), args, { ...user, cwd, stdio: 'ignore' })
  const exited = once(child, 'exit')
  while (!(await sql(url, 'SELECT 1').catch(() => false))) {
    if (child.exitCode !== null) throw new Error(`${program} did not start`)
    await sleep(30)
  }
  return () => (child.kill(stopSignal), exited)
}

export async function startPostgres() {
  const cwd = mkdtempSync(join(tmpdir(), 'turnlog-postgres-'))
  if (user.uid) chownSync(cwd, user.uid, user.gid)
  writeFileSync(join(cwd, 'password'), PASSWORD)
  const made = spawnSync(
    findProgram('initdb'),
    ['-D', 'data', '-U', 'turnlog', '--pwfile=password', '-A', 'md5', '-E', 'UTF8', '--locale=C', '--no-sync'],
    { ...user, cwd },
  )
  if (made.status !== 0) throw new Error(`initdb failed: ${made.stderr}`)

  const [port, poolerPort] = [await freePort(), await freePort()]
  const urlAt = (at) => `postgres://turnlog:${PASSWORD}@127.0.0.1:${at}/postgres`
  // SIGQUIT stops the server as a crash would, so that it must recover.
  const start = () =>
    serve('postgres', ['-D', 'data', '-p', port, '-h', '127.0.0.1', '-k', '', '-N', '200'], cwd, urlAt(port), 'SIGQUIT')
  let stopServer = await start()

  writeFileSync(join(cwd, 'users'), `"turnlog" "${PASSWORD}"\n`)
  const settings = {
    listen_addr: '127.0.0.1',
    listen_port: poolerPort,
    unix_socket_dir: '',
    auth_file: 'users',
    pool_mode: 'transaction',
    max_client_conn: 400,
    server_login_retry: 1,
    min_pool_size: 4,
    server_round_robin: 1,
  }
  const lines = Object.entries(settings).map((pair) => pair.join(' = '))
  writeFileSync(
    join(cwd, 'pooler.ini'),
    `[databases]\npostgres = host=127.0.0.1 port=${port}\n[pgbouncer]\n${lines.join('\n')}\n`,
  )
  const stopPooler =
    findProgram('pgbouncer') && (await serve('pgbouncer', ['pooler.ini'], cwd, urlAt(poolerPort), 'SIGKILL'))
  return {
    urls: { postgres: urlAt(port), pgbouncer: stopPooler && urlAt(poolerPort) },
    async restart() {
      await stopServer()
      stopServer = await start()
    },
    async stop() {
      await Promise.all([stopPooler?.(), stopServer()])
      rmSync(cwd, { recursive: true, force: true })
    },
  }
}
