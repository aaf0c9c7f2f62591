// One contender's warm process. It times the calls that its parent asks for.
const settings = JSON.parse(process.argv[2])
const jobs = await (await import(`./${settings.contender}.mjs`)).start(settings)

process.on('message', async ({ job, indexes = [0], expected }) => {
  const times = []
  for (const index of indexes) {
    const began = performance.now()
    const answer = await jobs[job](index)
    times.push(performance.now() - began)
    if (expected !== undefined && answer !== expected)
      throw new Error(`${settings.contender} gave ${answer} for ${job} ${index}, not ${expected}`)
  }
  process.send(times, () => job === 'close' && process.exit())
})
process.send([])
