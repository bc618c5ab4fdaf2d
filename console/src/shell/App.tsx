import { QueryCache, QueryClient, QueryClientProvider, useQuery } from "@tanstack/preact-query";
import type { VNode } from "preact";
import { LocationProvider } from "preact-iso/router";
import { useMemo, useState } from "preact/hooks";

import { BASE } from "../address";
import { api, body, refusedAs } from "../api/client";
import { apiKey } from "../api/key";
import { CallerContext } from "../api/queries";
import { useStore } from "../store";
import { Loaded } from "../ui/States";
import { clearToasts } from "../ui/Toasts";
import { Shell } from "./Shell";
import { SignIn } from "./SignIn";

export function App(): VNode {
  const key = useStore(apiKey);
  // Nothing that one key has read outlives it.
  const cache = useMemo(newCache, [key]);
  return (
    <LocationProvider scope={BASE}>
      <QueryClientProvider key={key} client={cache}>
        <Gate />
      </QueryClientProvider>
    </LocationProvider>
  );
}

function newCache(): QueryClient {
  clearToasts();
  const cache: QueryClient = new QueryClient({
    // A fleet on this machine needs no network.
    defaultOptions: { queries: { retry: false, networkMode: "always", gcTime: 60_000 }, mutations: { networkMode: "always" } },
    queryCache: new QueryCache({
      onError(error, { queryKey }) {
        if (refusedAs(error, "unauthenticated") && queryKey[0] !== "caller") void cache.invalidateQueries({ queryKey: ["caller"] });
      },
    }),
  });
  return cache;
}

function Gate(): VNode {
  const [changing, setChanging] = useState(false);
  const caller = useQuery({
    queryKey: ["caller"],
    queryFn: () => body(api.GET("/v1/caller")),
    refetchOnWindowFocus: ({ state }) => !refusedAs(state.error, "unauthenticated"),
  });
  if (refusedAs(caller.error, "unauthenticated")) return <SignIn />;
  if (changing) return <SignIn onBack={() => setChanging(false)} />;
  return (
    <Loaded query={caller}>
      {(who) => (
        <CallerContext.Provider value={who}>
          <Shell onUseKey={() => setChanging(true)} />
        </CallerContext.Provider>
      )}
    </Loaded>
  );
}
