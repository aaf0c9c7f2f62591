import { generateId } from 'ai'
import { headers } from 'next/headers'
import { redirect } from 'next/navigation'
import type { ReactNode } from 'react'
import { Workspace } from '@/components/workspace'
import { userIn } from '@/lib/users'

export default async function Page({ searchParams }: PageProps<'/'>): Promise<ReactNode> {
  const { chat } = await searchParams
  if (typeof chat !== 'string') redirect(`/?chat=${generateId()}`)
  return <Workspace id={chat} user={userIn(await headers())} />
}
