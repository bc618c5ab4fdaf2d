import { useCaller, useFleet, useImages } from "./queries";
import type { Tier } from "./types";

const TIERS: Tier[] = ["process", "container", "microvm"];

/** What the caller can run on the fleet as it is now. */
export interface Offer {
  tiers: Tier[];
  usualTier?: Tier;
  images: string[];
  /** Empty while that is unknown. */
  languages: (tier?: string, image?: string) => string[];
}

export function useOffer(): Offer {
  const { rules, default_tier, tenant } = useCaller();
  const pools = useFleet().data?.workers.flatMap((worker) => worker.pools) ?? [];
  const images = useImages().data?.filter((image) => !image.tenant || image.tenant === tenant) ?? [];
  const tiers = TIERS.slice(TIERS.indexOf(rules.minimum_tier ?? "process")).filter((tier) => pools.some((pool) => pool.tier === tier));
  return {
    tiers,
    usualTier: default_tier ?? tiers[0],
    images: [...new Set(images.map(({ name }) => name))],
    languages: (tier, image) =>
      (image
        ? images.find(({ name }) => name === image)?.languages
        : [...new Set(pools.flatMap((pool) => (pool.tier === tier && pool.languages) || []))]) ?? [],
  };
}
