import { ISSUE, type Post, WRITERS } from "./github.ts";
import type { World } from "./world.ts";

const STRANGER = "eve";

/** What somebody wrote, as they know it. */
export interface Said {
  post: Post;
  byWriter: boolean;
  /** A command that it opens with. An edit leaves that alone. */
  command: string | null;
  /** A word that stands in no other text, so that it can be followed into the briefs. */
  word: string | null;
  /** When it last changed for others to see. */
  changedMs: number;
}

/** Two writers and a stranger. */
export class People {
  readonly said: Said[] = [];
  /** Every word of a stranger's. */
  readonly foreignWords: string[] = [];
  /** A review and its inline comment, begun and not yet submitted. */
  #draft: Said[] = [];
  #words = 0;
  #deedsLeft: number;

  constructor(private readonly world: World) {
    this.#deedsLeft = world.time.between(3, 14);
  }

  act(): void {
    const { time } = this.world;
    if (this.#deedsLeft-- <= 0) return;
    const deeds: [weight: number, deed: () => void][] = [
      [5, () => this.#comment(time.pick(WRITERS), null)],
      [2, () => this.#comment(STRANGER, time.pick([null, "pause"]))],
      [8, () => this.#comment(time.pick(WRITERS), this.#someCommand())],
      [4, () => this.#review()],
      [3, () => this.#edit()],
      [3, () => this.#delete()],
      [1, () => this.#deleteStatus()],
      [2, () => this.relabel()],
      [time.chance(0.3) ? 1 : 0, () => this.#close()],
    ];
    time.pick(deeds.flatMap(([weight, deed]) => Array<() => void>(weight).fill(deed)))();
    if (time.chance(0.3)) time.after(time.between(0, 1500), () => this.world.stormy && this.act());
  }

  relabel(): void {
    const { github, time } = this.world;
    const on = github.thread(ISSUE).labels.length === 0;
    github.setLabel(WRITERS[0], on);
    this.#did(on ? "adds the label" : "removes the label");
    if (!on) time.after(time.between(0, 60_000), () => this.world.stormy && this.#labelAgain());
  }

  resume(): void {
    if (!this.#labelAgain()) this.#comment(WRITERS[0], "resume");
  }

  #labelAgain(): boolean {
    const missing = this.world.github.thread(ISSUE).labels.length === 0;
    if (missing) this.relabel();
    return missing;
  }

  #someCommand(): string {
    const { time } = this.world;
    const round = time.between(1, 2);
    const command = time.pick([
      ...["pause", "resume", "budget +1 rounds", "budget 3 usd", `revert ${round}`, `revisit ${round}`],
      ...["plan", "pin", "pin", "plna", "ablate"],
    ]);
    if (command === "pause")
      time.after(time.between(0, 120_000), () => this.world.stormy && this.#comment(WRITERS[1], "resume"));
    return command;
  }

  #comment(login: string, command: string | null): void {
    const { github, time } = this.world;
    const said = this.#write("comment", time.pick(github.threads).number, login, command);
    this.#did(`${login} comments ${describe(said)}`);
  }

  /** GitHub gives a review and its comments their ids when they are begun. */
  #review(): void {
    const { github, time } = this.world;
    const [pull] = github.pulls;
    if (!pull) return;
    if (this.#draft.length === 0) {
      const login = time.pick([...WRITERS, STRANGER]);
      const command = () => (time.chance(0.2) ? time.pick(["plan", "pin", "budget +1 rounds"]) : null);
      const review = this.#write("review", pull.number, login, command());
      if (time.chance(0.3)) Object.assign(review, { command: null, word: null }).post.body = "";
      this.#draft = [review, this.#write("inline", pull.number, login, command())];
      this.#draft[1].post.pull_request_review_id = review.post.id;
      if (time.chance(0.3)) return;
    }
    const submitted = this.#draft.splice(0);
    for (const said of submitted) {
      // An inline comment keeps the time at which it was drafted.
      github.change(said.post, { pending: false, submitted_at: github.now, updated_at: said.post.updated_at });
      said.changedMs = time.nowMs;
    }
    this.#did(`${submitted[0].post.user.login} submits ${submitted.map(describe).join(" and ")}`);
  }

  #edit(): void {
    const said = this.#someVisible();
    if (!said) return;
    Object.assign(said, { word: this.#wordFor(said.byWriter, said.command), changedMs: this.world.time.nowMs });
    this.world.github.change(said.post, { body: `${bodyOf(said)}\n` });
    this.#did(`edits ${describe(said)}`);
  }

  #delete(): void {
    const said = this.#someVisible();
    if (!said) return;
    const { post } = said;
    this.world.github.change(post, post.kind === "review" ? { state: "DISMISSED" } : { deleted: true });
    said.changedMs = this.world.time.nowMs;
    this.#did(`deletes ${describe(said)}`);
  }

  #deleteStatus(): void {
    const { github } = this.world;
    const status = github.listed("comment", ISSUE).find(({ body }) => body.startsWith("<!-- loopwright:status"));
    if (!status) return;
    github.change(status, { deleted: true });
    this.#did("deletes the status comment");
  }

  #close(): void {
    const { github, time, task } = this.world;
    if (!task) return;
    const { number } = time.pick(github.threads);
    github.close(WRITERS[0], number);
    this.#did(`closes #${number}`);
  }

  #someVisible(): Said | undefined {
    return this.world.time.pick(this.said.filter((said) => stands(said)));
  }

  #write(kind: Post["kind"], thread: number, login: string, command: string | null): Said {
    const byWriter = login !== STRANGER;
    const text = { command, word: this.#wordFor(byWriter, command) };
    const post = this.world.github.post(kind, thread, login, bodyOf(text));
    const said = { ...text, post, byWriter, changedMs: this.world.time.nowMs };
    this.said.push(said);
    return said;
  }

  #wordFor(byWriter: boolean, command: string | null): string | null {
    // What follows a pause is its reason.
    if (command === "pause") return null;
    const word = `word${++this.#words}x`;
    if (!byWriter) this.foreignWords.push(word);
    return word;
  }

  #did(what: string): void {
    this.world.time.note("person", what);
    this.world.announce();
  }
}

export const stands = ({ post }: Said): boolean => !post.pending && !post.deleted && post.state !== "DISMISSED";

const bodyOf = ({ command, word }: Pick<Said, "command" | "word">): string =>
  [command && `/loop ${command}`, word && `Try ${word}`].filter(Boolean).join("\n");

export const describe = ({ post }: Said): string =>
  `${post.kind} ${post.id} on #${post.thread}: ${JSON.stringify(post.body)}`;
