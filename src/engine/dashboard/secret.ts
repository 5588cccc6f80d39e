import { createHash, createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readIfPresent } from "../base/system/disk.ts";
import { withLock } from "../base/system/lock.ts";

export const SECRET_PARAMETER = "secret";
const WELL_FORMED = /^[0-9a-f]{48}$/;
/** The longest that browsers keep a cookie. Each visit starts it again. */
const COOKIE_SECONDS = 400 * 86_400;

const digestOf = (text: string): Buffer => createHash("sha256").update(text).digest();
const isSame = (a: string, b: string): boolean => timingSafeEqual(digestOf(a), digestOf(b));

/** What lets a browser in: the secret of the printed address, or the cookie that it was exchanged for. */
export class DashboardSecret {
  /** Cookies are shared by all ports of a host, so a tunnel to a dashboard with another secret needs another name. */
  readonly #cookie: string;

  constructor(readonly value: string = randomBytes(24).toString("hex")) {
    const derived = (use: string) => createHmac("sha256", value).update(use).digest("hex");
    this.#cookie = `loopwright-${derived("name").slice(0, 12)}=${derived("value")}`;
  }

  /** One for all of a user's repositories. No sandbox shows the cache, and a secret that others could read is replaced. */
  static async storedIn(cacheRoot: string): Promise<DashboardSecret> {
    const file = join(cacheRoot, "dashboard-secret");
    mkdirSync(cacheRoot, { recursive: true, mode: 0o700 });
    return withLock(file, async () => {
      const stored = readIfPresent(file).trim();
      if (WELL_FORMED.test(stored) && (statSync(file).mode & 0o077) === 0) return new DashboardSecret(stored);
      const secret = new DashboardSecret();
      rmSync(file, { force: true });
      writeFileSync(file, `${secret.value}\n`, { mode: 0o600, flag: "wx", flush: true });
      return secret;
    });
  }

  /** `Lax`, since a link from another site would come without a `Strict` one. */
  get setCookie(): string {
    return `${this.#cookie}; Max-Age=${COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax`;
  }

  isIn({ searchParams }: URL): boolean {
    return isSame(searchParams.get(SECRET_PARAMETER) ?? "", this.value);
  }

  /** Any of them may be ours, since a server on another port can add one of the same name. */
  isAmong(cookies = ""): boolean {
    return cookies.split(";").some((cookie) => isSame(cookie.trim(), this.#cookie));
  }
}
