import type { VNode } from "preact";

export function Brand(): VNode {
  return (
    <span class="brand">
      <svg viewBox="4 3 24 26" aria-hidden>
        <path d="M15 5v15H6z" fill="#f0b95c" />
        <path d="M17.5 10v10H25z" fill="currentColor" />
        <path d="M6 25q2.5-2.5 5 0t5 0 5 0 5 0" fill="none" stroke="#58c4bd" stroke-width="2" stroke-linecap="round" />
      </svg>
      Sandfleet
    </span>
  );
}

export function Dunes(): VNode {
  return (
    <svg class="dunes" viewBox="0 0 240 90" preserveAspectRatio="none" aria-hidden>
      <path d="M0 38C40 8 78 6 122 30s82 16 118-8v68H0z" />
      <path d="M0 62c52 6 74-24 128-22s70 26 112 18v32H0z" />
      <path d="M0 70c36-16 70-12 110 0s90 8 130-2v22H0z" />
    </svg>
  );
}
