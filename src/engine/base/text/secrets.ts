const MASK = "***";
/** Shorter values turn up in ordinary text by chance, so masking them would garble logs and refuse good commits. */
const SHORTEST_SECRET = 6;
const BASE64_PIECE = 12;
const SECRET_NAME = /(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY|APIKEY|PAT)(?:_|$)/i;

export const looksLikeSecretName = (name: string): boolean => SECRET_NAME.test(name);

/**
 * Pieces of which at least one shows wherever `value` is base64-encoded: alone or inside a longer text (three
 * alignments), in either alphabet, and also when an encoder wraps its lines.
 */
function base64Pieces(value: string): string[] {
  return [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from(value)]);
    // The characters at both ends also depend on the neighbouring bytes.
    const core = bytes.toString("base64").slice(Math.ceil((offset * 8) / 6), Math.floor((bytes.length * 8) / 6));
    const pieces = [core.slice(-BASE64_PIECE)];
    for (let at = 0; at + BASE64_PIECE <= core.length; at += BASE64_PIECE) {
      pieces.push(core.slice(at, at + BASE64_PIECE));
    }
    return pieces.flatMap((piece) => [piece, piece.replaceAll("+", "-").replaceAll("/", "_")]);
  });
}

function plainForms(value: string): string[] {
  const lines = value.includes("\n") ? value.split(/\r?\n/).map((line) => line.trim()) : [];
  const escaped = [JSON.stringify(value).slice(1, -1), encodeURIComponent(value)];
  return [value, ...escaped, ...lines.filter((line) => line.length >= 16)];
}

/** The values that must not leave the job, plain or in base64. */
export class Secrets {
  #plain: string[] = [];
  #encoded: string[] = [];

  constructor(values: string[]) {
    this.add(values);
  }

  add(values: string[]): void {
    const secrets = values.map((value) => value.trim()).filter((value) => value.length >= SHORTEST_SECRET);
    this.#plain = [...new Set([...this.#plain, ...secrets.flatMap(plainForms)])].sort((a, b) => b.length - a.length);
    this.#encoded = [...new Set([...this.#encoded, ...secrets.flatMap(base64Pieces)])];
  }

  /** How far from a cut a secret may reach. Whoever cuts text before masking it drops this much more afterwards. */
  get longestBytes(): number {
    return 2 * Buffer.byteLength(this.#plain[0] ?? "");
  }

  mask(text: string): string {
    const masked = this.#plain.reduce((result, form) => result.replaceAll(form, MASK), text);
    const pieces = this.#encoded.filter((piece) => masked.includes(piece));
    if (pieces.length === 0) return masked;
    return masked.replace(/[\w+/-]{7,}={0,2}/g, (run) => (pieces.some((piece) => run.includes(piece)) ? MASK : run));
  }

  /** Whether `after` holds a secret that `before` did not. A secret that was already committed is not a new leak. */
  addedIn(after: Buffer, before: Buffer = Buffer.alloc(0)): boolean {
    return [...this.#plain, ...this.#encoded].some((form) => after.includes(form) && !before.includes(form));
  }
}

export const GITHUB_TOKEN_NAMES = /^(GITHUB_TOKEN|GH_TOKEN|GH_ENTERPRISE_TOKEN|ACTIONS_\w*TOKEN|INPUT_\w+)$/;
