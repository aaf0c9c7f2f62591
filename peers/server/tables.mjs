export const quantile = (figures, share) => figures.toSorted((a, b) => a - b)[Math.floor(figures.length * share)]
export const median = (figures) => quantile(figures, 0.5)
export const format = (figure) => figure.toLocaleString('en', { maximumSignificantDigits: figure < 10 ? 2 : 3 })
export const printHeading = (...columns) =>
  console.log(`\n| ${columns.join(' | ')} |\n|---|${'--:|'.repeat(columns.length - 1)}`)

/** Each figure but the first has a ratio, which is above 1 if the first is better. */
export function printRow(label, [ours, ...others], columns, { moreIsBetter = false } = {}) {
  const ratioTo = (other) => (moreIsBetter ? ours / other : other / ours)
  const cells = Array.from({ length: columns - 1 }, (_, at) =>
    others[at] ? `${format(others[at])} (${format(ratioTo(others[at]))}x)` : '',
  )
  console.log(`| ${[label, format(ours), ...cells].join(' | ')} |`)
}
