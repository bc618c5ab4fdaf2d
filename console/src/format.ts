const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n: number): string => whole.format(n);
export const figure = (n: number): string => brief.format(n);
export const plural = (n: number, noun: string): string => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.max(Math.floor(Math.log2(n) / 10), 0), units.length - 1);
  const value = n / 1024 ** power;
  return `${value < 1000 ? rough.format(value) : count(Math.round(value))} ${units[power]}`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`;
  if (ms < 60_000) return `${rough.format(ms / 1000)} s`;
  if (ms < 3_600_000) return `${Number((ms / 60_000).toFixed(1))} min`;
  if (ms < 172_800_000) return `${Number((ms / 3_600_000).toFixed(1))} h`;
  return `${Number((ms / 86_400_000).toFixed(1))} days`;
}

/** Says how far off a time is, such as "3 min ago" or "in 2 h". */
export function distance(time: string, now: number): string {
  const seconds = (Date.parse(time) - now) / 1000;
  const size = Math.abs(seconds);
  if (size < 5) return "just now";
  const [unit, length] = size < 60 ? ["s", 1] : size < 3600 ? ["min", 60] : size < 172_800 ? ["h", 3600] : ["days", 86_400];
  const span = `${Math.floor(size / length)} ${unit}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

export const moment = (time: string | number): string =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** Keeps both ends of an id, since a worker's sessions start alike. */
export const shortId = (id: string): string => (id.length > 18 ? `${id.slice(0, 7)}…${id.slice(-6)}` : id);

export const shortDigest = (digest: string): string => digest.replace("sha256:", "").slice(0, 12);

export const fromBase64 = (text: string): Uint8Array<ArrayBuffer> => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

export const toBase64 = (data: Uint8Array): string => btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(""));
