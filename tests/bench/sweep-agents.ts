import type { Point, Space } from "../../src/engine/config/tune-space.ts";
import { axisOf } from "../../src/engine/search/tune/axis.ts";

/** What the agent carries from round to round: whose turn it is, each setting's next step, and what it tried last. */
interface Memory {
  turn: number;
  steps: number[];
  tried: Point;
}

/**
 * An agent that changes one setting a round, each in turn, at first by a quarter of its range. A step that was kept is
 * taken again at the setting's next turn. One that was not is turned round, and shortened once both ways have lost.
 */
export function oneAtATime(space: Space, current: Point, before: Memory | null): { point: Point; memory: Memory } {
  const axes = Object.entries(space).map(([name, parameter]) => axisOf(name, parameter));
  const steps = before ? [...before.steps] : axes.map(() => 0.25);
  const turnRound = (index: number) => {
    steps[index] *= steps[index] > 0 ? -1 : -0.6;
  };
  if (before && current[axes[before.turn].name] !== before.tried[axes[before.turn].name]) turnRound(before.turn);
  const turn = before ? (before.turn + 1) % axes.length : 0;
  const { name, encode, decode } = axes[turn];
  const moved = () => decode(encode(current[name]) + steps[turn]);
  if (moved() === current[name]) turnRound(turn);
  const point = { ...current, [name]: moved() };
  return { point, memory: { turn, steps, tried: point } };
}
