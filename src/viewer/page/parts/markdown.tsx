// Markdown becomes elements from a fixed list, and never a string of HTML.
import markdownIt, { type Token } from 'markdown-it'
import { type ComponentChildren, h, type VNode } from 'preact'
import { useMemo } from 'preact/hooks'
import { OutsideLink, Picture } from './files.tsx'
import { Marked, PIECE_CHARACTERS, Verbatim } from './text.tsx'

const parser = markdownIt({ html: false, breaks: true, maxNesting: 20 })
/** Emphasis can nest without limit. */
const DEEPEST = 40

const attribute = (token: Token, name: string): string => String(token.attrGet(name) ?? '')

function leafOf(token: Token): ComponentChildren {
  switch (token.type) {
    case 'inline':
      return nodesOf(token.children ?? [])
    case 'fence':
    case 'code_block':
      return <Verbatim text={token.content.replace(/\n$/, '')} />
    case 'code_inline':
      return (
        <code>
          <Marked text={token.content} />
        </code>
      )
    case 'image':
      return <Picture url={attribute(token, 'src')} name={token.content} />
    case 'softbreak':
    case 'hardbreak':
    case 'hr':
      return h(token.tag, null)
    default:
      return <Marked text={token.content} />
  }
}

function elementOf(token: Token, children: ComponentChildren[]): ComponentChildren {
  if (token.hidden) return children
  if (token.type === 'link_open') return <OutsideLink url={attribute(token, 'href')}>{children}</OutsideLink>
  const align = attribute(token, 'style').replace('text-align:', '') || undefined
  return h(token.tag, { start: attribute(token, 'start') || undefined, 'data-align': align } as object, children)
}

function nodesOf(tokens: readonly Token[]): ComponentChildren[] {
  const open: { token?: Token; children: ComponentChildren[] }[] = [{ children: [] }]
  let tooDeep = 0
  for (const token of tokens) {
    if (token.nesting === 0) open.at(-1)!.children.push(leafOf(token))
    else if (tooDeep > 0 || (token.nesting === 1 && open.length > DEEPEST)) tooDeep += token.nesting
    else if (token.nesting === 1) open.push({ token, children: [] })
    else {
      const closed = open.pop()!
      open.at(-1)!.children.push(elementOf(closed.token!, closed.children))
    }
  }
  return open[0]!.children
}

export const Markdown = ({ text }: { text: string }): VNode =>
  useMemo(
    () =>
      text.length > PIECE_CHARACTERS ? (
        <Verbatim text={text} isProse />
      ) : (
        <div class="markdown">{nodesOf(parser.parse(text, {}))}</div>
      ),
    [text],
  )
