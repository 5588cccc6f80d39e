import { type ComponentChild, type ComponentChildren, h, type JSX, type RefObject } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { formatSeconds } from "../../base/duration.ts";
import type { Markup } from "../markup.ts";
import type { Loaded } from "./data.ts";

export function Badge({ kind }: { kind: string }): JSX.Element {
  return (
    <span class="badge" data-kind={kind}>
      {kind}
    </span>
  );
}

export function Notice({
  tone = "warn",
  children,
}: {
  tone?: "warn" | "bad" | "plain";
  children: ComponentChildren;
}): JSX.Element {
  return (
    <div class="notice" data-tone={tone} role="status">
      {children}
    </div>
  );
}

/** What stands in for something that has not come. */
export function Pending({ of }: { of: Loaded<unknown> }): JSX.Element {
  return of.problem ? <Notice>{of.problem}</Notice> : <p class="empty loading">Loading…</p>;
}

export function Facts({ facts }: { facts: { label: string; value: ComponentChildren }[] }): JSX.Element {
  return (
    <dl class="facts">
      {facts
        .filter(({ value }) => value)
        .map(({ label, value }) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

const draw = (part: Markup): ComponentChild =>
  typeof part === "string" ? part : h(part.tag, null, part.children.map(draw));

export function Markdown({ parts }: { parts: Markup[] }): JSX.Element {
  return <div class="markdown">{parts.map(draw)}</div>;
}

interface TabsProps {
  label: string;
  tabs: { name: string; href: string; count?: number | undefined }[];
  current: string;
}

export function Tabs({ label, tabs, current }: TabsProps): JSX.Element {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ name, href, count }) => (
        <a key={name} href={href} aria-current={name === current}>
          {name}
          {count ? <span class="count">{count}</span> : null}
        </a>
      ))}
    </nav>
  );
}

/** A drawing is made for the room that it has, since scaling it would shrink its labels. Zero until that is known. */
export function useWidth(box: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => setWidth(box.current?.clientWidth ?? 0));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return width;
}

function useSecondsSince(ms: number, tickMs: number): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || tick(Date.now()), tickMs);
    return () => clearInterval(timer);
  }, [tickMs]);
  return Math.max(0, Math.floor((Date.now() - ms) / 1000));
}

export function Stopwatch({ since }: { since: string }): JSX.Element {
  return <time dateTime={since}>{formatSeconds(useSecondsSince(Date.parse(since), 1000))}</time>;
}

export function Ago({ ms }: { ms: number }): JSX.Element {
  const minutes = Math.floor(useSecondsSince(ms, 20_000) / 60);
  const hours = Math.floor(minutes / 60);
  const span = hours >= 48 ? `${Math.floor(hours / 24)} days` : hours >= 1 ? `${hours} h` : `${minutes} min`;
  return <time title={new Date(ms).toLocaleString()}>{minutes < 1 ? "just now" : `${span} ago`}</time>;
}
