import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";

/** All that is selected. It lives in the address, so that a link or a reload brings it back. */
export interface Route {
  view?: string | undefined;
  task?: string | undefined;
  list?: string | undefined;
  round?: string | undefined;
  step?: string | undefined;
  tab?: string | undefined;
  filter?: string | undefined;
  fate?: string | undefined;
  overlay?: string | undefined;
  sort?: string | undefined;
}

export function hrefOf(route: Route): string {
  const set = Object.entries(route).filter(([, value]) => value);
  return `#${new URLSearchParams(set).toString().replaceAll("%2F", "/")}`;
}

export const currentRoute = (): Route => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Changes the route without a history entry, so that the back button skips moves made by key. */
export function replaceRoute(route: Route): void {
  location.replace(hrefOf(route));
  // The browser's own event comes later, and a box that is drawn before it would lose what was just typed.
  dispatchEvent(new Event("hashchange"));
}

/** Keys can come faster than the page is drawn, so the rest of the route is read from the address. */
export const changeRoute = (change: Route): void => replaceRoute({ ...currentRoute(), ...change });

export const withRound = (route: Route, round: number | string | undefined): Route => ({
  ...route,
  step: undefined,
  round: round?.toString(),
});

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return useMemo(currentRoute, [hash]);
}

/** Single keys, which do nothing while the person types or holds a modifier. */
export function useKeys(actions: Record<string, () => void>): void {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const action = actions[event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
