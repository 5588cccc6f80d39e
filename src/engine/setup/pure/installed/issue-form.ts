import { stringify } from "yaml";
import type { Config } from "../../../config/schema.ts";

export const FORM_PATH = ".github/ISSUE_TEMPLATE/loopwright.yml";

/** The issue form. Its labels must be names that `fieldsIn` knows. */
export function issueForm({ label, evaluations, budget }: Config, objective: string): string {
  const limit = (id: string, name: string, most: number | undefined, placeholder: string) => ({
    type: "input",
    id,
    attributes: {
      label: name,
      description: most === undefined ? "A limit for this task." : `At most ${most}, which is also the default.`,
      placeholder,
    },
  });
  const form = {
    name: "Research task",
    description: "Have Loopwright try one idea a round towards a goal.",
    labels: [label],
    body: [
      {
        type: "markdown",
        attributes: { value: "If you have write access, submitting this starts the task, and spends its budget." },
      },
      {
        type: "textarea",
        id: "goal",
        attributes: { label: "Goal", description: "What should get better?", ...(objective && { value: objective }) },
        validations: { required: true },
      },
      {
        type: "textarea",
        id: "constraints",
        attributes: { label: "Constraints", description: "What must stay as it is, and what was tried already." },
      },
      {
        type: "dropdown",
        id: "evaluation",
        attributes: {
          label: "Evaluation",
          description: 'How a change is judged. With "new", an agent drafts an evaluator for you to approve.',
          options: [...new Set([...Object.keys(evaluations), "new"])],
        },
      },
      limit("rounds", "Rounds", budget.rounds, "10"),
      limit("hours", "Hours", budget.hours, "2 hours"),
      limit("usd", "Dollars", budget.usd, "$20"),
      limit("tokens", "Tokens", budget.tokens, "5M"),
    ],
  };
  // GitHub reads forms as YAML 1.1, where an unquoted "no" or "on" is no text.
  return stringify(form, { lineWidth: 0, version: "1.1" });
}
