// Locks a file as release 0.1.0 does. It prints whether it could, and holds the lock until it is killed.
import { constants, openSync, writeSync } from 'node:fs'
import { tryLock } from 'fs-native-extensions'

const [path, how] = process.argv.slice(2)
const fd = openSync(path, constants.O_RDWR | constants.O_CREAT)
const isTaken = tryLock(fd, { shared: how === 'probe' })
if (isTaken && how !== 'probe') writeSync(fd, 'owned'.padEnd(16), 0)
console.log(isTaken ? 'taken' : 'held')
if (isTaken && how !== 'probe') process.stdin.resume()
