interface Releasable {
  release(): Promise<void>;
}

/** What the parts of one job share, such as its devices. The first hold takes it, and the last release gives it back. */
export class Holds<Held extends Releasable> {
  #count = 0;
  #held: Promise<Held> | null = null;

  /**
   * What is held already and does not `fit` is given up before another is taken, so that two jobs never wait for each
   * other's. A second release of the result does nothing.
   */
  async add(take: () => Promise<Held>, fits: (held: Held) => boolean = () => true): Promise<Held> {
    const fitting = (held: Held) => (fits(held) ? held : held.release().then(take));
    this.#count++;
    // An earlier wait that was given up does not end this one.
    const own = this.#held?.then(fitting, take) ?? take();
    this.#held = own;
    let isReleased = false;
    const release = async (): Promise<void> => {
      if (isReleased) return;
      isReleased = true;
      if (--this.#count > 0) return;
      const last = this.#held;
      this.#held = null;
      await (await last?.catch(() => null))?.release();
    };
    try {
      return { ...(await own), release };
    } catch (error) {
      await release();
      throw error;
    }
  }
}
