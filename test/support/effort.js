/** How much a slow test does: a sample in `npm test`, and everything with TURNLOG_THOROUGH set. */
export const times = ({ quick, thorough }) => (process.env.TURNLOG_THOROUGH ? thorough : quick)
