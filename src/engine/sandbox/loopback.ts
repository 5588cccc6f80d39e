// The gateway never hears of a connection to a port that a step's own loopback lacks. The kernel counts them.
import { closeSync, openSync, readFileSync } from "node:fs";
import { readIfPresent } from "../base/system/disk.ts";

/**
 * Call it while `pid` is alive, and what it returns once, when the step has ended: whether any connection in that
 * process's network was turned down. The open file keeps the network's counters readable.
 */
export function watchConnections(pid: string): () => boolean {
  let descriptor: number;
  try {
    descriptor = openSync(`/proc/${pid}/net/snmp`, "r");
  } catch {
    return () => false;
  }
  return () => {
    try {
      const lines = readFileSync(descriptor, "utf8").match(/^Tcp:.*/gm) ?? [];
      const [names = [], values = []] = lines.map((line) => line.split(" "));
      return Number(values[names.indexOf("AttemptFails")]) > 0;
    } catch {
      return false;
    } finally {
      closeSync(descriptor);
    }
  };
}

/** The ports on which something listens on this machine. */
export function listeningPorts(): number[] {
  const table = readIfPresent("/proc/net/tcp") + readIfPresent("/proc/net/tcp6");
  return [...table.matchAll(/^ *\d+: \w+:(\w{4}) \w+:\w{4} 0A /gm)].map(([, port = ""]) => Number.parseInt(port, 16));
}
