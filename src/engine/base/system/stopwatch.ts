/** `idle` is a wait for a person, who stands in for the agent. */
export type Phase = "setup" | "agent" | "evaluation" | "review" | "waiting" | "harness" | "idle";

/** Divides wall time among phases. Of those that overlap, as a trial run does its agent, the one begun last counts. */
export class Stopwatch {
  readonly #ms = new Map<Phase, number>();
  readonly #open: { phase: Phase }[] = [];
  #markMs = performance.now();

  /** Returns what ends the phase. */
  begin(phase: Phase): () => void {
    const span = { phase };
    this.#settle();
    this.#open.push(span);
    return () => {
      this.#settle();
      if (this.#open.includes(span)) this.#open.splice(this.#open.indexOf(span), 1);
    };
  }

  read(): ReadonlyMap<Phase, number> {
    this.#settle();
    return this.#ms;
  }

  #settle(): void {
    const nowMs = performance.now();
    const phase = this.#open.at(-1)?.phase ?? "harness";
    this.#ms.set(phase, (this.#ms.get(phase) ?? 0) + nowMs - this.#markMs);
    this.#markMs = nowMs;
  }
}
