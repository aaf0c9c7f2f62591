import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { gunzipSync } from 'node:zlib'
import { sql } from './postgres.js'
import { pathOf } from './processes.js'
import { scratch } from './stores.js'

/** A fresh copy of a store that a release wrote, and what that release read from it. */
export async function releasedStore(release, backend, newStore) {
  const [fixture, folder] = [pathOf(`test/fixtures/${release}`), scratch()]
  execFileSync('tar', ['-xzf', `${fixture}/stores.tar.gz`, '--no-same-owner', '-C', folder])
  const expected = JSON.parse(gunzipSync(readFileSync(`${fixture}/expected.json.gz`)))[backend]
  if (backend !== 'postgres')
    return { ...expected, location: backend === 'files' ? `${folder}/sessions` : `sqlite:${folder}/sessions.db` }
  const location = newStore()
  const schema = new URL(location).searchParams.get('schema')
  const dump = readFileSync(`${folder}/dump.sql`, 'utf8')
  await sql(location, dump.replace(/(?<=[ '"(])turnlog(?=[.;]|"\.)/g, schema))
  return { ...expected, location }
}
