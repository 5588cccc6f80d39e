export type { Run } from "./actions/run.ts";
export { RUNNER_CREDENTIAL } from "./actions/runner.ts";
export { ACTION_PATH, type Files, projectFiles, templateFiles, withLoopwright } from "./files.ts";
export { type ModelServer, type ModelTurn, startModelServer } from "./model-server.ts";
export { ProcessTree } from "./processes.ts";
export { type Rig, type RigOptions, startRig } from "./rig.ts";
export { projectRoot, tools } from "./tools.ts";
