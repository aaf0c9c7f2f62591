// Only the person who started the server gets in, and the page runs nothing but its own script.
import { timingSafeEqual } from 'node:crypto'
import type { MiddlewareHandler } from 'hono'
import { secureHeaders } from 'hono/secure-headers'
import { hashOf } from '../store/hash.ts'

const [SELF, NONE] = [["'self'"], ["'none'"]]

export const strictHeaders: MiddlewareHandler = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    scriptSrc: SELF,
    styleSrc: SELF,
    connectSrc: SELF,
    imgSrc: [...SELF, 'blob:', 'data:'],
    baseUri: NONE,
    formAction: NONE,
    frameAncestors: NONE,
    requireTrustedTypesFor: ["'script'"],
    trustedTypes: NONE,
  },
  strictTransportSecurity: false,
  xFrameOptions: 'DENY',
})

/** Another site can point its own name at this machine, so the name counts. The port may differ, as through a tunnel. */
export const ownPageOnly: MiddlewareHandler = async (context, next) => {
  const { host = '', origin = `http://${host}` } = context.req.header()
  if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/i.test(host) || origin !== `http://${host}`)
    return context.json({ error: 'this server answers only its own page, at 127.0.0.1' }, 403)
  if (context.req.method !== 'GET' && context.req.method !== 'HEAD')
    return context.json({ error: 'this server only reads' }, 405, { Allow: 'GET, HEAD' })
  context.header('Cache-Control', 'no-store')
  return next()
}

const digestOf = (text: string): Buffer => Buffer.from(hashOf(text))

/** Never a cookie, which a browser would also send to other users' servers on this machine. */
export const needsToken =
  (token: string): MiddlewareHandler =>
  async (context, next) => {
    const given = context.req.header('authorization')?.replace(/^Bearer /i, '') ?? context.req.query('token') ?? ''
    if (timingSafeEqual(digestOf(given), digestOf(token))) return next()
    const error = 'open the address that "turnlog web" printed, with its token'
    return context.json({ error }, 401, { 'WWW-Authenticate': 'Bearer' })
  }
