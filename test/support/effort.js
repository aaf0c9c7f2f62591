/** How much a slow test does: a sample in `npm test`, and everything with TURNLOG_THOROUGH set. */
export const times = ({ quick, thorough }) => (process.env.TURNLOG_THOROUGH ? thorough : quick)

/** For a slow test that only the thorough run has, or has on every backend. */
export const isThorough = times({ quick: false, thorough: true })
