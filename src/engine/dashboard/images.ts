const TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["svg", "image/svg+xml"],
]);

/** Undefined if the page does not show such a file as a picture. */
export const imageTypeOf = (path: string): string | undefined =>
  TYPES.get(path.slice(path.lastIndexOf(".") + 1).toLowerCase());
