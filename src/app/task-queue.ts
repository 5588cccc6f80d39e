/**
 * Runs work one at a time for each key. Work for a key is all alike, since it reads the task afresh, so a burst of
 * events needs only one more run after the current one.
 */
export class TaskQueue {
  readonly #running = new Map<string, Promise<void>>();
  readonly #waiting = new Map<string, () => Promise<void>>();

  constructor(private readonly onError: (key: string, error: unknown) => void) {}

  /** Resolves when the key has no more work. It never rejects. */
  add(key: string, work: () => Promise<void>): Promise<void> {
    this.#waiting.set(key, work);
    const running = this.#running.get(key) ?? this.#drain(key);
    this.#running.set(key, running);
    return running;
  }

  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running.values());
  }

  async #drain(key: string): Promise<void> {
    for (let work = this.#waiting.get(key); work; work = this.#waiting.get(key)) {
      this.#waiting.delete(key);
      await work().catch((error: unknown) => this.onError(key, error));
    }
    this.#running.delete(key);
  }
}
