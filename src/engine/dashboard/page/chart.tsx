import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { TaskEntry } from "../sources.ts";
import { useApi } from "./data.ts";
import { useWidth } from "./parts.tsx";
import { hrefOf, type Route, withRound } from "./route.ts";

/** Marks are a few pixels wide, so a click takes the nearest within this. */
const REACH_PX = 16;
/** Dragging a window asks for a new chart only this often. */
const STEP_PX = 20;

/** The ledger's own chart. Its marks open their rounds, as the table's rows do for the keyboard. */
export function Chart({ entry, route }: { entry: TaskEntry; route: Route }): JSX.Element {
  const frame = useRef<HTMLDivElement>(null);
  const width = Math.floor(useWidth(frame) / STEP_PX) * STEP_PX;
  const svg = useApi("chart", { task: entry.key, width: String(width) }, entry.version, width > 0).value?.svg;
  const marks = () => [...(frame.current?.querySelectorAll<SVGGraphicsElement>("[data-round]") ?? [])];

  useLayoutEffect(() => {
    if (svg) frame.current?.replaceChildren(new DOMParser().parseFromString(svg, "image/svg+xml").documentElement);
  }, [svg]);

  useLayoutEffect(() => {
    const mark = marks().find(({ dataset }) => dataset.round === route.round);
    if (!mark) return undefined;
    const { x, y, width, height } = mark.getBBox();
    const ring = document.createElementNS("http://www.w3.org/2000/svg", "circle");
    for (const [name, value] of Object.entries({ class: "ring", cx: x + width / 2, cy: y + height / 2, r: 10 }))
      ring.setAttribute(name, String(value));
    mark.ownerSVGElement?.append(ring);
    return () => ring.remove();
  }, [svg, route.round]);

  function open({ clientX, clientY }: MouseEvent): void {
    const [nearest] = marks()
      .map((mark) => {
        const { x, y, width, height } = mark.getBoundingClientRect();
        return { round: mark.dataset.round, px: Math.hypot(x + width / 2 - clientX, y + height / 2 - clientY) };
      })
      .sort((a, b) => a.px - b.px);
    if (nearest && nearest.px <= REACH_PX) location.hash = hrefOf(withRound(route, nearest.round));
  }

  // biome-ignore lint/a11y: the table of rounds does the same for the keyboard
  return <div class="chart" ref={frame} onClick={open} />;
}
