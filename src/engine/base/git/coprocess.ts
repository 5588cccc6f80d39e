import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import type { Git } from "./git.ts";

const IDLE_MS = 5000;
/** Git keeps what it has parsed, and the packs that it has opened, for as long as it lives. */
const MAX_QUESTIONS = 2000;

export interface Reply {
  line(): Promise<string>;
  bytes(count: number): Promise<Buffer>;
}

/**
 * A git command that stays alive and answers one question after another, since starting git costs more than most
 * answers. It never keeps us from exiting, and ends when its input closes, so also when we are killed.
 */
export class Coprocess {
  #running: Running | null = null;
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly git: Git,
    private readonly args: string[],
  ) {}

  /** `read` must take the whole of the answer to `question`. */
  ask<Answer>(question: string, read: (reply: Reply) => Promise<Answer>): Promise<Answer> {
    const answer = this.#last.then(() => {
      if (!this.#running?.usable) this.#running = new Running(this.git, this.args);
      return this.#running.ask(question, read);
    });
    this.#last = answer.catch(() => {});
    return answer;
  }
}

class Running implements Reply {
  usable = true;
  readonly #child: ChildProcessWithoutNullStreams;
  #chunks: Buffer[] = [];
  #length = 0;
  #questions = 0;
  #said = "";
  #ended: Error | null = null;
  #wake = (): void => {};
  #idle: NodeJS.Timeout | undefined;

  constructor({ dir, env }: Git, args: string[]) {
    // Detached, so that Ctrl-C lets a write finish rather than cutting it off.
    this.#child = spawn("git", args, { cwd: dir ?? "/", env, detached: true });
    const end = (cause: string): void => {
      this.usable = false;
      this.#ended ??= new Error(`git ${args[0]} failed: ${this.#said.trim() || cause}`);
      this.#wake();
    };
    this.#child
      .on("error", ({ message }) => end(message))
      .on("close", (code, signal) => end(`ended by ${code ?? signal}`));
    this.#child.stdin.on("error", () => {});
    this.#child.stderr.on("data", (chunk: Buffer) => {
      this.#said += chunk;
    });
    this.#child.stdout.on("data", (chunk: Buffer) => {
      this.#chunks.push(chunk);
      this.#length += chunk.length;
      this.#wake();
    });
  }

  async ask<Answer>(question: string, read: (reply: Reply) => Promise<Answer>): Promise<Answer> {
    const child = this.#child;
    const handles = [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])];
    clearTimeout(this.#idle);
    for (const handle of handles) handle.ref();
    this.#said = "";
    child.stdin.write(question);
    try {
      return await read(this);
    } catch (error) {
      this.#retire();
      throw error;
    } finally {
      for (const handle of handles) handle.unref();
      if (++this.#questions >= MAX_QUESTIONS) this.#retire();
      else this.#idle = setTimeout(() => this.#retire(), IDLE_MS).unref();
    }
  }

  async line(): Promise<string> {
    for (;;) {
      const end = this.#joined().indexOf("\n");
      if (end >= 0) return (await this.bytes(end + 1)).toString("utf8", 0, end);
      await this.#more();
    }
  }

  async bytes(count: number): Promise<Buffer> {
    while (this.#length < count) await this.#more();
    const all = this.#joined();
    this.#chunks = all.length > count ? [all.subarray(count)] : [];
    this.#length -= count;
    return all.subarray(0, count);
  }

  #joined(): Buffer {
    const [only] = this.#chunks;
    const all = only && this.#chunks.length === 1 ? only : Buffer.concat(this.#chunks);
    this.#chunks = [all];
    return all;
  }

  #more(): Promise<void> {
    if (this.#ended) return Promise.reject(this.#ended);
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  #retire(): void {
    this.usable = false;
    this.#child.stdin.end();
  }
}
