import { z } from "zod";
import { text } from "./fields.ts";

const ADDRESS_FIX = 'Write the server\'s address, such as "http://localhost:5000".';
const EXPERIMENT_FIX = "Write the experiment's name, in one line of at most 250 characters.";

/** MLflow's own variables for its login. */
export const MLFLOW_LOGIN = ["MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD"];

const addressSchema = z.string(ADDRESS_FIX).transform((written, context) => {
  // People paste the address of a page, whose route follows the "#".
  const address = written.trim().replace(/#.*/s, "");
  const hasLogin = /[@?]/.test(written.replace(/#\/.*/s, ""));
  if (!hasLogin && /^https?:\/\//i.test(address) && URL.canParse(address))
    return new URL(address).href.replace(/\/+$/, "");
  const message = hasLogin
    ? "Write it with no login and no query, since it is stored and shown. Set MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, in the environment."
    : ADDRESS_FIX;
  context.addIssue({ code: "custom", message });
  return z.NEVER;
});

export const trackingSchema = z.strictObject({
  mlflow: addressSchema.describe("The address of an MLflow server, which then [shows each task](trackers.md)"),
  experiment: text(EXPERIMENT_FIX)
    .regex(/^[^\p{Cc}]{1,250}$/u, EXPERIMENT_FIX)
    .optional()
    .describe("The MLflow experiment. Unset, `loopwright/` and the repository's name"),
});

export type Tracking = z.infer<typeof trackingSchema>;
