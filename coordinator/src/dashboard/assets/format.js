// Figures as people read them.

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const count = (number) => whole.format(number);
export const compact = (number) => (number < 10 ? tenths : number < 1000 ? whole : short).format(number);
export const rate = (perSecond) => `${compact(perSecond)}/s`;
export const percent = (share) => `${Math.round(share * 100)}%`;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function bytes(number) {
  const power = Math.max(0, Math.min(5, Math.floor(Math.log2(number) / 10)));
  return `${tenths.format(number / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

export function duration(millis) {
  const seconds = Math.floor(millis / 1000);
  if (millis < 1000) return `${compact(Math.max(0, millis))} ms`;
  if (seconds < 60) return `${compact(millis / 1000)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  return `${count(Math.floor(seconds / 86400))} d ${Math.floor(seconds / 3600) % 24} h`;
}

export const ago = (millis, now) => (now - millis < 1000 ? "just now" : `${duration(Math.floor((now - millis) / 1000) * 1000)} ago`);

// Swedish writes dates and times as ISO 8601 does.
export const moment = (millis) => new Date(millis).toLocaleString("sv");
export const clock = (millis) => new Date(millis).toLocaleTimeString("sv");

/** A TIMESTAMP has no zone and is counted as if in UTC, so UTC shows it as it was written. */
export function watermark(millis) {
  if (millis == null) return NONE;
  return Number.isNaN(new Date(millis).getTime()) ? String(millis) : new Date(millis).toLocaleString("sv", { timeZone: "UTC" });
}
