// A stand-in for your sign-in: it believes a cookie that the page sets. Replace it before anyone else can reach the app.
export const USERS = ['user-a', 'user-b'] as const
export type User = (typeof USERS)[number]

export const userIn = (headers: Pick<Headers, 'get'>): User =>
  USERS.find((user) => headers.get('cookie')?.split('; ').includes(`user=${user}`)) ?? USERS[0]

export function signIn(user: User): void {
  document.cookie = `user=${user}; path=/; samesite=lax`
  location.assign('/')
}
