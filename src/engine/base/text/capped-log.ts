import type { Secrets } from "./secrets.ts";
import { byteLength, head, tail, visible } from "./text.ts";

const HEAD_BYTES = 16_000;
const TAIL_BYTES = 48_000;

/** The start and the end of a stream of any size, in flat memory, with progress bars reduced to their last state. */
export class CappedLog {
  #start = "";
  #end = "";
  #dropped = false;
  /** The line that a progress bar is redrawing. */
  #redrawn = "";
  readonly #margin: number;

  constructor(private readonly secrets: Secrets) {
    this.#margin = secrets.longestBytes;
  }

  add(lines: string): void {
    let text = lines;
    this.#redrawn = "";
    if (text.includes("\r")) {
      const parts = text.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "");
      if (text.endsWith("\r")) this.#redrawn = parts.splice(-1, 1, "").join("");
      text = parts.join("\n");
    }
    const room = Math.max(0, HEAD_BYTES + this.#margin - this.#start.length);
    this.#start += text.slice(0, room);
    this.#end += text.slice(room);
    if (this.#end.length > 4 * (TAIL_BYTES + this.#margin)) {
      this.#end = this.#end.slice(-(TAIL_BYTES + this.#margin));
      this.#dropped = true;
    }
  }

  /** At most 64 KB, with secrets masked. */
  text(): string {
    const clean = (text: string) => this.secrets.mask(visible(text));
    const end = this.#end + this.#redrawn;
    if (!this.#dropped) {
      const whole = clean(this.#start + end);
      return byteLength(whole) <= HEAD_BYTES + TAIL_BYTES ? whole : joinEnds(whole, whole);
    }
    // A secret that straddles a cut cannot be recognised, so whatever is near one goes too.
    const start = clean(this.#start);
    return joinEnds(start.slice(0, Math.max(0, start.length - this.#margin - 1)), clean(end).slice(this.#margin + 1));
  }
}

function joinEnds(start: string, end: string): string {
  const gap = "\n[the middle of the output is left out]\n";
  // A cut between the halves of a surrogate pair leaves one of them behind.
  const whole = (text: string) => text.replace(/^\p{Cs}|\p{Cs}$/gu, "");
  return head(whole(start), HEAD_BYTES - gap.length) + gap + tail(whole(end), TAIL_BYTES);
}
