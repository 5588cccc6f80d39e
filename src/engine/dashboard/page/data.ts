import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../base/errors.ts";
import type { Api } from "../routes.ts";
import type { Overview } from "../sources.ts";

const POLL_MS = 2000;
/** Often enough for the tab's title to tell that a task has stopped. */
const HIDDEN_POLL_MS = 60_000;
const RETRY_MS = 10_000;
/** A later answer is still taken, but until it comes the page says that it is behind. */
const LATE_MS = 4000;
/** A tunnel that has died never answers, though a new connection might. */
const GIVE_UP_MS = 60_000;

export interface Loaded<Value> {
  value?: Value | undefined;
  problem?: string | undefined;
}

async function ask(url: string, signal: AbortSignal): Promise<string> {
  const response = await fetch(url, { signal }).catch(() => {
    throw new Error('The dashboard does not answer. Start it again with "loopwright dashboard".');
  });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

/** Asks again when `version` changes. What is on the page stays until the answer is there, so nothing jumps. */
export function useApi<Name extends keyof Api>(
  name: Name,
  query: Record<string, string>,
  version = "",
  isReady = true,
): Loaded<Api[Name]> {
  const url = `api/${name}?${new URLSearchParams(query)}`;
  const [answer, setAnswer] = useState<Loaded<Api[Name]> & { url?: string; version?: string }>({});
  const loaded = answer.url === url ? answer : {};
  // A newer version waits for the answer that is on its way. Over a slow link, none would otherwise arrive.
  const isStale = isReady && loaded.version !== version;
  useEffect(() => {
    if (!isStale) return undefined;
    const leaving = new AbortController();
    let timer: number | undefined;
    const load = async () => {
      try {
        setAnswer({ url, version, value: JSON.parse(await ask(url, leaving.signal)) });
      } catch (error) {
        if (leaving.signal.aborted) return;
        setAnswer({ ...loaded, url, problem: messageOf(error) });
        timer = window.setTimeout(load, RETRY_MS);
      }
    };
    void load();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [url, isStale, loaded.version]);
  return loaded;
}

const outdated = (overview: Overview): Overview => ({
  ...overview,
  tasks: overview.tasks.map((task) => ({
    ...task,
    ...((task.standing === "running" || task.standing === "idle") && { standing: "unknown" as const }),
    lanes: task.lanes.map((lane) => ({ ...lane, since: null, share: null, left: "" })),
  })),
});

/** An answer that has not changed redraws nothing. */
export function useOverview(): Loaded<Overview> {
  const [loaded, setLoaded] = useState<Loaded<Overview>>({});
  useEffect(() => {
    const leaving = new AbortController();
    let [last, askedMs, busy] = ["", 0, false];
    const fail = (problem: string) => {
      last = "";
      setLoaded(({ value }) => ({ value: value && outdated(value), problem }));
    };
    const poll = async () => {
      if (busy || (document.hidden && Date.now() - askedMs < HIDDEN_POLL_MS)) return;
      [busy, askedMs] = [true, Date.now()];
      const late = setTimeout(fail, LATE_MS, "The dashboard's server is not answering.");
      try {
        const text = await ask("api/overview", AbortSignal.timeout(GIVE_UP_MS));
        if (text !== last) setLoaded({ value: JSON.parse(text) });
        last = text;
      } catch (error) {
        fail(messageOf(error));
      }
      clearTimeout(late);
      busy = false;
    };
    const timer = setInterval(poll, POLL_MS);
    document.addEventListener("visibilitychange", poll, { signal: leaving.signal });
    void poll();
    return () => {
      leaving.abort();
      clearInterval(timer);
    };
  }, []);
  return loaded;
}
