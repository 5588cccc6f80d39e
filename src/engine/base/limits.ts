/**
 * How large and how deeply nested each input may be. Each is above what real projects bring, and low enough that the
 * worst input within it is read in moments. A test holds the table in docs/limits.md to these values.
 */
export const LIMITS = {
  configBytes: 256_000,
  globBytes: 500,
  /** Each further wildcard multiplies the ways in which a matcher can fail. */
  globWildcards: 4,
  /** GitHub allows 65,536 characters, of up to 4 bytes each. */
  intentBytes: 300_000,
  commentBytes: 300_000,
  commentCommands: 10,
  webhookBytes: 5_000_000,
  diffFiles: 500,
  diffFileBytes: 5_000_000,
  diffBytes: 50_000_000,
  /** A round's diff.patch. */
  patchBytes: 1_000_000,
  notebookBytes: 6000,
  /** How many earlier rounds' files one job adds to a machine that lacks them. */
  roundsFetched: 100,
  /** In characters. An agent's event is one line. */
  lineLength: 2_000_000,
  /** In characters: JSON or a dict that is printed over several lines. */
  reportObjectLength: 4_000_000,
  patternLength: 500,
  /** How many values a best, a mean or a median may be of. */
  seriesValues: 1_000_000,
  curves: 16,
  curvePoints: 256,
  /** Of those that one command writes and one glob matches. */
  resultFiles: 200,
  /** Larger TensorBoard events are images, graphs and the like. */
  eventRecordBytes: 4_000_000,
  tests: 10_000,
  memoryPageBytes: 1_000_000,
  memoryPageEntries: 2000,
  memoryDataBytes: 20_000_000,
  skillBytes: 100_000,
  skills: 200,
  specBytes: 500_000,
  specDocuments: 200,
  parameterFileBytes: 1_000_000,
  sweepParameters: 32,
  sweepRuns: 200,
  sourceBytes: 500_000,
  sources: 2000,
  /** In characters: the code on each side of a change that is searched for what prints the metric. */
  metricCodeLength: 1_000_000,
  toolRequestBytes: 16_000_000,
  agentRecordBytes: 64_000_000,
  loginBytes: 1_000_000,
  modelCallBytes: 64_000_000,
  /** Of one ablation or one `measure`. */
  seeds: 30,
  ablationKeeps: 50,
  /** Of --wait and --proof-time. A proof waits for several of each, and a timer holds under 25 days. */
  waitHours: 48,
  hosts: 200,
  /** The machines of an SSH pool, or the jobs that one sweep submits at once. */
  executorPlaces: 64,
  /** One line to or from another machine, such as the listing of Slurm's queue. A trial's edits have to fit, in base64. */
  farMessageBytes: 100_000_000,
  dataPaths: 200,
  /** The TensorBoard event files that are kept of one run, and the size of all that a machine keeps of a repository. */
  eventFiles: 200,
  eventBytes: 2_000_000_000,
  markdownDepth: 50,
  jsonDepth: 100,
  yamlDepth: 100,
  yamlAliases: 100,
  /** Keys, values and the signs between them. */
  yamlTokens: 20_000,
} as const;
