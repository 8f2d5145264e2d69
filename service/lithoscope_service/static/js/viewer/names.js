// The names of what the reader opened, and of what they save. Only the browser knows them.

import { h } from "../common/dom.js";
import { count } from "../common/format.js";

const SHORT = 24; // characters that a cell of the strip has room for
const LEAD = 8; // of them, before the first that tells a name from the others
const TAIL = 28; // characters at a name's end that a line always shows
const STEM = 130; // bytes of a name that a saved file keeps; a file system allows 255 in all

export const sourceName = ({ files }) => (files.length > 1 ? count(files.length, "file") : files[0].name);

/** A name as a start that may be cut, and an end that stays. Recorders number their files at the end. */
export function nameInALine(name) {
  const letters = [...name];
  const parts = [letters.slice(0, -TAIL), letters.slice(-TAIL)].map((part) => h("span", {}, part.join("")));
  return h("span.file-name", { title: name }, parts);
}

/** Each long name cut to the part where it first differs from the one most like it. */
export function shortNames(names) {
  const spelt = names.map((name) => [...name]);
  return spelt.map((letters) => {
    if (letters.length <= SHORT) return letters.join("");
    const differences = spelt.map((other) => [...letters, null].findIndex((letter, at) => letter !== (other[at] ?? null)));
    const telling = Math.max(...differences); // -1 if all are alike
    const start = Math.max(0, Math.min(telling < 0 ? Infinity : telling - LEAD, letters.length - SHORT));
    return `${start ? "…" : ""}${letters.slice(start, start + SHORT).join("")}${start + SHORT < letters.length ? "…" : ""}`;
  });
}

/** Without its extension, and without its middle if it is too long. A DICOM file's name may end in ".12". */
function stemOf(name) {
  const letters = [...name.replace(/\.[a-z]\w{1,3}$/i, "")];
  while (new TextEncoder().encode(letters.join("")).length > STEM) letters.splice(letters.length >> 1, 1);
  return letters.join("");
}

/** What a result's saved files are called, before their extension. Another result gets another name. */
export function savedName({ study, shot }) {
  const { files, isCase, stretch, examined } = study;
  const { roi } = shot.result;
  const local = new Date(examined - 60_000 * examined.getTimezoneOffset()).toISOString();
  const parts = [
    stemOf(files[0].name),
    files.length > 1 && `of ${files.length} files`,
    stretch && `from ${Math.floor(stretch.start)}s to ${Math.ceil(stretch.end)}s`,
    isCase && shot.frame.words.name.toLowerCase(),
    roi && `region ${roi.x} ${roi.y} ${roi.width}x${roi.height}`,
    local.slice(0, 19).replaceAll(":", "").replace("T", " "),
  ];
  const safe = (part) => part.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
  return ["lithoscope", ...parts.filter(Boolean).map(safe)].filter(Boolean).join("_");
}
