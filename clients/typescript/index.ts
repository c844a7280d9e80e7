/** A client for `dsh --profile sdk`. The wire is described in docs/sdk.md. */

import { type ChildProcessByStdio, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import type { Readable, Writable } from 'node:stream'

export type Block = { type: 'text'; text: string } | { type: 'image'; data: string }
export type EndReason = { kind: string; cause?: string; message?: string }
/** A line of the session's log. */
export type SessionEvent = { seq: number; time: number; type: string; data: any }
export type Question = { id: string; callId: string; tool: string; reason: string; rules?: string[]; card?: unknown }
export type Answer = { outcome: 'allowed-once' | 'rejected'; reason?: string; remember?: 'session' | 'project' }
export type Inquiry = { text: string; choices?: { label: string; description?: string }[]; multiple?: boolean }
export type Response = { picked?: string[]; text?: string }
export type Result = { sessionId: string; text: string; reason?: EndReason }

export interface Options {
  /** The program and its first arguments. Default: `['dsh']`. */
  command?: string[]
  env?: NodeJS.ProcessEnv
  cwd?: string
  provider?: string
  model?: string
  permission?: 'read-only' | 'workspace-write' | 'danger-full-access'
  allow?: string[]
  /** Without it, whatever needs approval is refused. */
  approve?: (question: Question, sessionId: string) => Answer | Promise<Answer>
  ask?: (inquiry: Inquiry, sessionId: string) => Response | Promise<Response>
}

export class DshError extends Error {
  constructor(message: string, readonly code?: number) {
    super(message)
  }
}

type Waiter = { resolve: (value: any) => void; reject: (error: Error) => void }
type Watcher = Waiter & { sessionId: string; see: (method: string, params: any) => void }

export class Dsh {
  #process: ChildProcessByStdio<Writable, Readable, null>
  #requests = new Map<number, Waiter>()
  #watchers = new Set<Watcher>()
  #lastId = 0
  #ended: Promise<void>
  #failure?: DshError

  static async start(options: Options = {}): Promise<Dsh> {
    const dsh = new Dsh(options)
    const { cwd, provider, model, permission, allow } = options
    const capabilities = { approvals: !!options.approve, questions: !!options.ask }
    try {
      await dsh.request('initialize', { cwd, provider, model, permission, allow, capabilities })
    } catch (error) {
      await dsh.close()
      throw error
    }
    return dsh
  }

  private constructor(private options: Options) {
    const [program, ...first] = options.command ?? ['dsh']
    this.#process = spawn(program, [...first, '--profile', 'sdk'], { env: options.env, stdio: ['pipe', 'pipe', 'inherit'] })
    this.#process.stdin.on('error', () => {}) // The exit is reported instead.
    let unfinished = ''
    this.#process.stdout.setEncoding('utf8').on('data', (text: string) => {
      const lines = text.split('\n')
      lines[0] = unfinished + lines[0]
      unfinished = lines.pop()!
      for (const line of lines) this.#receive(JSON.parse(line))
    })
    this.#ended = new Promise<string>((resolve) => {
      this.#process.on('error', (error) => resolve(`dsh could not be started: ${error.message}`))
      this.#process.on('close', (code, signal) => resolve(`dsh has exited (${signal ?? code})`))
    }).then((why) => {
      this.#failure = new DshError(why)
      for (const waiter of [...this.#requests.values(), ...this.#watchers]) waiter.reject(this.#failure)
    })
  }

  /** Send a prompt, and wait until the session is idle. An earlier session's id carries it on. */
  run(prompt: string | Block[], options: { sessionId?: string; onEvent?: (event: SessionEvent) => void } = {}) {
    const result: Result = { sessionId: options.sessionId ?? randomUUID(), text: '' }
    const { sessionId } = result
    let watcher: Watcher
    return new Promise<Result>((resolve, reject) => {
      let isQueued = false
      const see = (method: string, { event, status }: any) => {
        if (method === 'session.status' && status === 'idle' && isQueued) resolve(result)
        if (method !== 'session.event') return
        if (event.type === 'agent/inbox/spliced') isQueued = true
        if (event.type === 'turn/end') result.reason = event.data.reason
        if (event.type === 'assistant/message') result.text = textOf(event.data.message.content)
        options.onEvent?.(event)
      }
      this.#watchers.add((watcher = { sessionId, see, resolve, reject }))
      this.request('session/prompt', { sessionId, contentBlocks: blocks(prompt) }).catch(reject)
    }).finally(() => this.#watchers.delete(watcher))
  }

  async steer(sessionId: string, prompt: string | Block[]): Promise<void> {
    await this.request('session/steer', { sessionId, contentBlocks: blocks(prompt) })
  }

  async cancel(sessionId: string): Promise<void> {
    await this.request('session/cancel', { sessionId })
  }

  /** Gives the id of a copy of the session. */
  async fork(sessionId: string, through?: number): Promise<string> {
    return (await this.request<{ sessionId: string }>('session/fork', { sessionId, through })).sessionId
  }

  /** Any method of the wire. */
  request<T = unknown>(method: string, params: object = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure)
      this.#requests.set(++this.#lastId, { resolve, reject })
      this.#send({ id: this.#lastId, method, params })
    })
  }

  /** Stop every session, and wait for dsh to exit. */
  close(): Promise<void> {
    this.#process.stdin.end()
    return this.#ended
  }

  #send(frame: object): void {
    this.#process.stdin.write(JSON.stringify({ jsonrpc: '2.0', ...frame }) + '\n')
  }

  #receive({ id, method, params, result, error }: any): void {
    if (method === undefined) {
      const waiter = this.#requests.get(id)
      this.#requests.delete(id)
      error ? waiter?.reject(new DshError(error.message, error.code)) : waiter?.resolve(result)
    } else if (id !== undefined) {
      this.#answer(method, params).then(
        (result) => this.#send({ id, result }),
        (error) => this.#send({ id, error: { code: -32603, message: String(error) } }),
      )
    } else {
      for (const watcher of this.#watchers) {
        try {
          if (watcher.sessionId === params.sessionId) watcher.see(method, params)
        } catch (error) {
          watcher.reject(error as Error)
        }
      }
    }
  }

  async #answer(method: string, { question, inquiry, sessionId }: any): Promise<unknown> {
    return method === 'approval/request' ? this.options.approve!(question, sessionId) : this.options.ask!(inquiry, sessionId)
  }
}

function blocks(prompt: string | Block[]): Block[] {
  return typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt
}

function textOf(content: { type: string; text?: string }[]): string {
  return content.flatMap((block) => (block.type === 'text' ? [block.text] : [])).join('\n')
}
