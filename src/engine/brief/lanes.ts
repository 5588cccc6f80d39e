import { readSkill } from "../base/system/skills.ts";
import { hasOtherLanes, type LaneState, roundOf } from "../state/lane.ts";
import type { BriefPart } from "./pure/brief.ts";
import { othersTrying } from "./pure/lanes.ts";

/** What the other lanes are trying. Agents that start together cannot know that yet, so each is given another angle. */
export function laneParts(task: LaneState, hasIdea: boolean): BriefPart[] {
  if (!hasOtherLanes(task)) return [];
  const [method = "", list = ""] = readSkill("lanes").split(/\n+(?=- )(.*)/s);
  const angles = list.split("\n").map((line) => line.slice(2));
  const angle = hasIdea
    ? ""
    : `Unless guidance says otherwise, look first at ${angles[(roundOf(task) - 1) % angles.length]}`;
  const body = [method, angle, othersTrying(task).join("\n")].filter(Boolean).join("\n\n");
  return [{ title: "Other lanes", body, maxBytes: 3600 }];
}
