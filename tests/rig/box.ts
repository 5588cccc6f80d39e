import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { Computer, type ComputerOptions, makeHome, openFolder, USER, until } from "./computer.ts";
import { freePort } from "./http.ts";

export type BoxOptions = Partial<Pick<ComputerOptions, "name" | "home" | "without" | "cards" | "mounts">>;

/** A computer that shares no folder with the tests, and that its user reaches through a real sshd. */
export async function startBox({ name = "box", ...options }: BoxOptions = {}) {
  const dir = openFolder("box");
  const keys = join(dir, "keys");
  const home = options.home ?? makeHome(dir);
  const port = await freePort();
  mkdirSync(keys);
  for (const key of ["host", "user"]) execFileSync("ssh-keygen", ["-qt", "ed25519", "-N", "", "-f", join(keys, key)]);
  writeFileSync(join(dir, "known_hosts"), `[127.0.0.1]:${port} ${readFileSync(join(keys, "host.pub"), "utf8")}`);
  writeFileSync(
    join(keys, "sshd_config"),
    `ListenAddress 127.0.0.1:${port}
HostKey /etc/ssh/host
AuthorizedKeysFile /etc/ssh/user.pub
AllowUsers ${USER.name}
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
LogLevel VERBOSE
`,
  );
  const sshConfig = `Host ${name}
  Port ${port}
  User ${USER.name}
  IdentityFile ${join(keys, "user")}
  UserKnownHostsFile ${join(dir, "known_hosts")}
`;
  const mounts = { ...options.mounts, "/etc/ssh": keys };
  const computer = new Computer(dir, { ...options, name, home, mounts, isApart: true });
  const daemons: { output: string }[] = [];
  const log = () => daemons.map(({ output }) => output).join("");

  /** sshd names each of its processes after its work. */
  async function endSshd(title: RegExp): Promise<void> {
    const endAll = () => {
      const found = computer.processes().filter(({ command }) => title.test(command));
      for (const { pid } of found) {
        try {
          process.kill(pid, "SIGKILL");
        } catch (error) {
          if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
        }
      }
      return found.length === 0;
    };
    await until("sshd to end", endAll, log);
  }

  async function comeBack(): Promise<void> {
    if (!computer.isOn) await computer.powerOn();
    const daemon = computer.start("/usr/sbin/sshd", "-D", "-e");
    daemons.push(daemon);
    await until("sshd to listen", () => daemon.output.includes("Server listening"), log);
  }

  async function stop(): Promise<void> {
    await computer.powerOff();
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }

  await comeBack().catch(async (error) => {
    await stop();
    throw error;
  });
  return {
    name,
    dir,
    sshConfig,
    /** For PATH: its `ssh` knows this box alone. */
    bin: sshBin([{ dir, sshConfig }]),
    /** The user's home as the tests see it, and as the box does. */
    home: { here: home, there: computer.home },
    run: (script: string) => computer.run(script),
    processes: () => computer.processes(),
    log,
    /** How many connections have logged in. */
    logins: () => log().match(/^Accepted publickey/gm)?.length ?? 0,
    /** Cuts the open connections. What they started goes on, and new ones are accepted. */
    dropConnections: () => endSshd(/^sshd(-session)?: (?!.*\[listener\])/),
    /** Cuts the open connections and refuses new ones. What they started goes on. */
    goOffline: () => endSshd(/^sshd(-session)?: /),
    /** Ends every process. The files stay. */
    powerOff: () => computer.powerOff(),
    /** After `goOffline` or `powerOff`, on the same port. */
    comeBack,
    stop,
  };
}

export type Box = Awaited<ReturnType<typeof startBox>>;

/** A folder for PATH, whose `ssh` knows these boxes and reads no file of ~/.ssh. Any other name refuses to connect. */
export function sshBin(boxes: { dir: string; sshConfig: string }[]): string {
  const bin = join(boxes[0].dir, `client-of-${boxes.length}`);
  const rest = `Host *
  HostName 127.0.0.1
  Port 1
  IdentityFile none
  IdentitiesOnly yes
  IdentityAgent none
  UserKnownHostsFile /dev/null
`;
  mkdirSync(bin, { recursive: true });
  writeFileSync(join(bin, "config"), [...boxes.map(({ sshConfig }) => sshConfig), rest].join(""));
  writeFileSync(join(bin, "ssh"), `#!/bin/sh\nexec /usr/bin/ssh -F ${join(bin, "config")} "$@"\n`, { mode: 0o755 });
  return bin;
}
