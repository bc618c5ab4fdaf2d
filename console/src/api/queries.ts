// What several views read. A query polls only while it is shown, in a tab that is visible.
import { useQuery, type UseQueryResult } from "@tanstack/preact-query";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

import { api, body } from "./client";
import type { Caller, Fleet, Image, Session, Snapshot, Status } from "./types";

export const BRISK_MS = 2000;
export const CALM_MS = 5000;

export const CallerContext = createContext<Caller | undefined>(undefined);

/** Whose key this is. */
export const useCaller = (): Caller => useContext(CallerContext)!;

/** The tenant as which an operator's key runs things. */
export const OPERATORS = "_fleet";

/** Whether lists hold the work of several tenants. The caller of a fleet with no policy is an operator too, but alone. */
export const useSeesOthers = (): boolean => useCaller().tenant === OPERATORS;

export const isUnderWay = (status?: Status): boolean => status === "queued" || status === "running";

export function useFleet(): UseQueryResult<Fleet> {
  return useQuery({ queryKey: ["fleet"], queryFn: () => body(api.GET("/v1/fleet")), refetchInterval: BRISK_MS });
}

export function useSessions(): UseQueryResult<Session[]> {
  return useQuery({
    queryKey: ["sessions"],
    queryFn: async () => (await body(api.GET("/v1/sessions"))).sessions,
    refetchInterval: CALM_MS,
  });
}

export function useSnapshots(): UseQueryResult<Snapshot[]> {
  return useQuery({
    queryKey: ["snapshots"],
    queryFn: async () => (await body(api.GET("/v1/snapshots"))).snapshots,
    refetchInterval: CALM_MS,
  });
}

export function useImages(): UseQueryResult<Image[]> {
  return useQuery({ queryKey: ["images"], queryFn: async () => (await body(api.GET("/v1/images"))).images, refetchInterval: 3 * CALM_MS });
}

/** The tenants by which an operator can filter. */
export function useTenantNames(): string[] {
  const queryFn = async (): Promise<string[]> => (await body(api.GET("/v1/usage"))).tenants.map(({ tenant }) => tenant);
  return useQuery({ queryKey: ["tenant names"], queryFn, enabled: useSeesOthers(), staleTime: 60_000 }).data ?? [];
}
