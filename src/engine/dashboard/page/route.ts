import { useEffect, useState } from "preact/hooks";

/** All that is selected. It lives in the address, so that a link or a reload brings it back. */
export interface Route {
  view?: string | undefined;
  task?: string | undefined;
  list?: string | undefined;
  round?: string | undefined;
  step?: string | undefined;
  tab?: string | undefined;
}

export function hrefOf(route: Route): string {
  const set = Object.entries(route).filter(([, value]) => value !== undefined);
  return `#${new URLSearchParams(set).toString().replaceAll("%2F", "/")}`;
}

export const currentRoute = (): Route => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** Leaves nothing for the back button, as suits a step by key. */
export const replaceRoute = (route: Route): void => location.replace(hrefOf(route));

export const withRound = (route: Route, round: number | string | undefined): Route => ({
  ...route,
  step: undefined,
  round: round?.toString(),
});

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = () => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
