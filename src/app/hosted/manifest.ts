export const APP_PERMISSIONS = {
  actions: "write",
  checks: "write",
  contents: "write",
  issues: "write",
  metadata: "read",
  pull_requests: "write",
} as const;

export const APP_EVENTS = [
  "issues",
  "issue_comment",
  "pull_request",
  "pull_request_review",
  "pull_request_review_comment",
];

export function manifestOf(name: string, webhookUrl: string, redirectUrl: string) {
  return {
    name,
    description: "An autonomous research loop: an agent proposes, the harness measures, git keeps the record.",
    url: new URL(webhookUrl).origin,
    hook_attributes: { url: webhookUrl, active: true },
    redirect_url: redirectUrl,
    public: false,
    default_permissions: APP_PERMISSIONS,
    default_events: APP_EVENTS,
  };
}

/** What a registration lacks, since one made by hand or by an older version fails only much later. */
export function missingFrom(app: { permissions: Record<string, string | undefined>; events: string[] }): string[] {
  const permissions = Object.entries(APP_PERMISSIONS).filter(
    ([scope, access]) => ![access, "write"].includes(app.permissions[scope] ?? ""),
  );
  return [
    ...permissions.map(([scope, access]) => `permission ${scope}: ${access}`),
    ...APP_EVENTS.filter((event) => !app.events.includes(event)).map((event) => `event ${event}`),
  ];
}
