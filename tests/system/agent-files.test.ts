import { describe, expect, test } from "vitest";
import { agentProject } from "./agent-project.ts";
import { agent as claude } from "./agents/claude.ts";
import { agent as codex } from "./agents/codex.ts";
import { agent as gemini } from "./agents/gemini.ts";
import { agent as opencode } from "./agents/opencode.ts";

// Each program's own file tools have rules on paths, which its shell does not.

const TOOLS = {
  claude: {
    read: (file_path: string) => ({ tool: "Read", input: { file_path } }),
    write: (file_path: string, content: string) => ({ tool: "Write", input: { file_path, content } }),
  },
  gemini: {
    // It is told that only its shell opens what lies under .git.
    read: (file_path: string) =>
      file_path?.includes("/.git/") ? { bash: `cat ${file_path}` } : { tool: "read_file", input: { file_path } },
    write: (file_path: string, content: string) => ({ tool: "write_file", input: { file_path, content } }),
  },
  opencode: {
    read: (filePath: string) => ({ tool: "read", input: { filePath } }),
    write: (filePath: string, content: string) => ({ tool: "write", input: { filePath, content } }),
  },
  codex: {
    read: (path: string) => ({ bash: `cat ${path}` }),
    write: (path: string, content: string) => ({ bash: `printf '${content}' > ${path}` }),
  },
};

describe.each([claude, codex, gemini, opencode].map((subject) => [subject.driver, subject] as const))(
  "%s",
  (driver, subject) => {
    // Without our sandbox Codex has its own, and Claude Code has to follow a link out of the project.
    test.each(["bubblewrap", ...(driver === "claude" || driver === "codex" ? ["none"] : [])])(
      "its own tools read a round's files and write the notebook, with the sandbox %s",
      async (kind) => {
        const { read, write } = TOOLS[driver];
        const { project, server } = await agentProject(
          subject,
          ({ toolResults }) => {
            const [, dir, notebook] = /at (\/[^\s"\\]+) and (\/[\w./-]+)/.exec(toolResults[0] ?? "") ?? [];
            const turns = [
              { bash: 'echo 5 > value.txt; echo "at $PWD and $LOOPWRIGHT_NOTEBOOK"' },
              read(`${dir}/.git/loopwright/rounds/0/log.txt`),
              read(notebook),
              write(notebook, "Less is better\n"),
            ];
            return turns[toolResults.length] ?? { text: "Halve the value" };
          },
          { sandbox: { kind } },
        );
        const task = await project.run(1, "--once");
        const { toolResults } = server.requests.at(-1);
        expect(toolResults[1], task.out).toContain("loss: 10");
        expect(project.git("log", "-p", "loopwright/ledger/local-1", "--", "notebook.md"), toolResults[3]).toContain(
          "+Less is better",
        );
      },
    );
  },
);
