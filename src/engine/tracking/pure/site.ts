/** The repository's name, from the address or the path of a remote. */
export const repositoryNameOf = (remoteUrl: string): string =>
  remoteUrl
    .replace(/\/?(\.git)?\/*$/, "")
    .split(/[/:]/)
    .at(-1) ?? "";

/** The repository's page, without any login that the remote's address holds. Null for a folder. */
export function siteOf(remoteUrl: string): string | null {
  const address = remoteUrl.replace(/^(?:[^/@]+@)?([^/:]+):(?!\/\/)\/?/, "ssh://$1/");
  if (!/^(https?|ssh):\/\//.test(address) || !URL.canParse(address)) return null;
  const { protocol, origin, hostname, pathname } = new URL(address);
  return `${protocol === "ssh:" ? `https://${hostname}` : origin}${pathname.replace(/(\.git)?\/*$/, "")}`;
}
