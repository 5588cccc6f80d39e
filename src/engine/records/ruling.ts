import { z } from "zod";
import { listSome } from "../base/text/cut.ts";
import { DECISIONS, POLICY_ACTIONS } from "../config/policy.ts";

// Which of the policy's actions a diff amounts to. It goes by names and lines, so it finds what an agent does in the
// open. What one might hide is held by the sandbox and the scope instead.

export const rulingSchema = z.object({
  action: z.enum(POLICY_ACTIONS),
  decision: z.enum(DECISIONS),
  why: z.string(),
  paths: z.array(z.string()),
  /** It is allowed because a writer approved it. */
  approved: z.boolean().optional(),
});
export type PathRuling = z.infer<typeof rulingSchema>;

export const describeRulings = (rulings: PathRuling[]): string =>
  rulings.map(({ action, paths }) => `${action} in ${listSome(paths, 3)}`).join("; ");
