import { existsSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { relative, resolve } from "node:path";
import { z } from "zod";
import { LIMITS } from "../base/limits.ts";
import { loadJson, readInside, replaceFile, saveJson, writeInside } from "../base/system/disk.ts";
import { expandHome, homeOf } from "../base/system/host.ts";
import type { Environment } from "../base/system/process.ts";
import { jsonIn } from "../base/text/formats.ts";
import type { Secrets } from "../base/text/secrets.ts";
import type { AgentSettings } from "../config/agent.ts";
import type { LoginFile } from "./connect/connection.ts";
import type { Driver } from "./drivers/driver.ts";

const SHORTEST_TOKEN = 20;

/** For a program whose file we do not know, a named one keeps its place under the home folder. */
export function loginFileOf(driver: Driver, settings: AgentSettings, env: Environment): LoginFile | null {
  const home = homeOf(env);
  const wanted = settings["login-file"] ?? driver.login?.file;
  if (wanted === undefined) return null;
  const path = resolve(home, expandHome(wanted, env));
  const file = driver.login?.file ?? relative(home, path);
  return existsSync(path) && !file.startsWith("..") ? { source: realpathSync(path), file } : null;
}

/**
 * A copy of a login that the gateway cannot hold, in the agent's home folder. A refresh makes the old token useless, so
 * the new one is carried back at once. Programs replace the file by renaming, which a mounted file would not allow.
 */
export class LentLogin {
  constructor(
    private readonly login: LoginFile,
    private readonly home: string,
    private readonly secrets: Secrets,
  ) {}

  lend(): void {
    // A job that was killed may have left a newer one.
    this.carryBack();
    const text = this.#original();
    this.secrets.add(tokensIn(jsonIn(text)));
    writeInside(this.home, this.login.file, text);
    saveJson(this.#lentFile, text);
  }

  carryBack(): void {
    const lent = loadJson(this.#lentFile, z.string());
    const text = readInside(this.home, this.login.file, LIMITS.loginBytes)?.content.toString();
    if (lent === null || text === undefined || text === lent) return;
    const login = jsonIn(text);
    this.secrets.add(tokensIn(login));
    // The agent can write anything there, and the person may have signed in again meanwhile.
    const isLogin =
      tokensIn(login).length > 0 && Object.keys(Object(jsonIn(lent))).every((key) => key in Object(login));
    if (!isLogin || this.#original() !== lent) return;
    const { source, entry } = this.login;
    const others = entry && Object(jsonIn(readFileSync(source, "utf8")));
    replaceFile(source, entry ? JSON.stringify({ ...others, [entry]: Object(login)[entry] }) : text);
    saveJson(this.#lentFile, text);
  }

  /** Carries a refresh back, and brings in one that another lane or the person has made. */
  keepInStep(): void {
    this.carryBack();
    const lent = loadJson(this.#lentFile, z.string());
    const text = this.#original();
    if (text !== lent && tokensIn(jsonIn(text)).length > 0) this.lend();
  }

  takeBack(): void {
    this.carryBack();
    writeInside(this.home, this.login.file, null);
    rmSync(this.#lentFile, { force: true });
  }

  #original(): string {
    const { source, entry } = this.login;
    const text = readFileSync(source, "utf8");
    return entry ? JSON.stringify({ [entry]: Object(jsonIn(text))[entry] }) : text;
  }

  get #lentFile(): string {
    return `${this.home}.lent.json`;
  }
}

function tokensIn(value: unknown): string[] {
  if (typeof value === "string")
    return value.length >= SHORTEST_TOKEN && !/\s|^https?:|^\d{4}-\d\d-\d\d|^\w+:\w+:/.test(value) ? [value] : [];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(tokensIn) : [];
}
