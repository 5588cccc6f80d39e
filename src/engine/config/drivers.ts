export interface DriverFacts {
  /** What it tells of its spending. A budget in anything else cannot be enforced. */
  reports: "cost" | "tokens" | "nothing";
  /** Whether the host can pursue a goal by itself, and whether it has a verifier of its own for that. */
  goals: "none" | "unverified" | "verified";
  /** The variables that hold its key or token. They go to this driver's program and to nothing else. */
  keys: string[];
}

/** What must be known of a driver before anything runs. `auto` tries the programs in this order. */
export const DRIVER_FACTS = {
  claude: {
    reports: "cost",
    goals: "unverified",
    keys: ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"],
  },
  codex: { reports: "tokens", goals: "unverified", keys: ["OPENAI_API_KEY", "CODEX_API_KEY"] },
  gemini: { reports: "tokens", goals: "none", keys: ["GEMINI_API_KEY", "GOOGLE_API_KEY"] },
  opencode: {
    reports: "tokens",
    goals: "none",
    keys: ["OPENCODE_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"],
  },
  cursor: { reports: "nothing", goals: "none", keys: ["CURSOR_API_KEY"] },
  flick: { reports: "nothing", goals: "none", keys: [] },
  kunlun: { reports: "nothing", goals: "verified", keys: [] },
  command: { reports: "nothing", goals: "none", keys: [] },
  tune: { reports: "cost", goals: "none", keys: [] },
} satisfies Record<string, DriverFacts>;

export type DriverName = keyof typeof DRIVER_FACTS;
export const DRIVER_NAMES = Object.keys(DRIVER_FACTS) as DriverName[];
export const DRIVERS = ["auto", ...DRIVER_NAMES] as const;
export const MODEL_KEY_NAMES: string[] = [
  ...new Set(Object.values(DRIVER_FACTS).flatMap(({ keys }): string[] => keys)),
];
