import { SCHEMA_PATH, schemaText } from "../../config/json-schema.ts";
import type { Config } from "../../config/schema.ts";
import { marked } from "./block.ts";
import { ignoreBlock } from "./gitignore.ts";
import { FORM_PATH, issueForm } from "./issue-form.ts";
import { ACTION_FOLDER, type Choices } from "./manifest.ts";
import { pluginFiles } from "./plugin.ts";
import { workflowFrom } from "./workflows.ts";

/** What ships with Loopwright and makes up the action. The templates let a vendored copy look for drift. */
export const SHIPPED = ["action.yml", "dist/loopwright.mjs", "dist/licenses.txt", "skills", "workflows-templates"];
const TEMPLATE = /^workflows-templates\/([^/]+\.yml)$/;

/** Every file that `init` keeps up to date, as this version would write it. For a shared file, only our block. */
export function managedFiles(config: Config, choices: Choices, shipped: Map<string, string>): Map<string, string> {
  const files = new Map(pluginFiles(choices.plugin, shipped));
  if (choices.hosting === "none") return files;
  files.set(SCHEMA_PATH, schemaText());
  files.set(FORM_PATH, issueForm(config, choices.objective));
  files.set(".gitignore", marked(".gitignore", ignoreBlock(choices.ignore)));
  for (const [path, text] of shipped) {
    const name = TEMPLATE.exec(path)?.[1];
    const workflow = name && workflowFrom(name, text, config, choices);
    if (workflow) files.set(`.github/workflows/${name}`, workflow);
    if (!choices.action) files.set(`${ACTION_FOLDER}/${path}`, text);
  }
  if (!choices.action) {
    // The deepest file wins, over the root's and over the person's global one.
    files.set(
      `${ACTION_FOLDER}/.gitignore`,
      "# The action needs all of this, though most projects ignore dist/.\n!*\n",
    );
    files.set(`${ACTION_FOLDER}/.gitattributes`, "* linguist-generated -filter\n");
  }
  return files;
}
