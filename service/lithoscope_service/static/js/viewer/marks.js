// What is drawn over a frame: the evidence's boxes, and the outlines of the result's summary.

import { h, place } from "../common/dom.js";

const TAG = 0.045; // about a tag's side, as a share of the view's
const LINE = 0.11; // a tag's height at most, likewise, which it has on a phone

/** A type's prototypes, the one that speaks most for it first. */
export const referencesOf = (result, label) =>
  result.prototypes
    .filter((entry) => entry.label === label)
    .sort((a, b) => b.contributions[label] - a.contributions[label]);

/** What ties a box to its evidence. */
export const markTag = ({ mark }) => mark && h("span.tag", {}, mark);

/** The entries that have a mark, and the chosen one on top. */
export function evidenceMarks(entries, view, chosen) {
  const isChosen = (entry) => !chosen || entry.id === chosen.id;
  const shown = entries.filter((entry) => entry.mark || entry.id === chosen?.id);
  const spots = tagSpots(shown.map((entry) => entry.box), view);
  const mark = (entry) => {
    const attributes = { "data-id": entry.id, "data-spot": spots[shown.indexOf(entry)] };
    const element = h(isChosen(entry) ? "div.mark.chosen" : "div.mark", attributes, markTag(entry));
    return place(element, entry.box, view);
  };
  return [...shown].sort((a, b) => isChosen(a) - isChosen(b)).map(mark);
}

/** Boxes often coincide, so each tag takes the first corner that is in view and clear of the earlier tags. */
function tagSpots(boxes, view) {
  const side = TAG * Math.max(view.width, view.height);
  const taken = [];
  const fits = ({ x, y }) =>
    x >= view.x && x + side <= view.x + view.width && y >= view.y && y + side <= view.y + view.height;
  const clear = ({ x, y }) => taken.every((other) => Math.max(Math.abs(other.x - x), Math.abs(other.y - y)) >= side);
  return boxes.map(({ x, y, width, height }) => {
    const spots = [
      { name: "before top", x: x - side, y },
      { name: "after top", x: x + width, y },
      { name: "before bottom", x: x - side, y: y + height - side },
      { name: "after bottom", x: x + width, y: y + height - side },
      { name: "start top", x, y },
      { name: "end top", x: x + width - side, y },
      { name: "start bottom", x, y: y + height - side },
    ];
    taken.push(spots.find((spot) => fits(spot) && clear(spot)) ?? spots.at(-1));
    return taken.at(-1).name;
  });
}

/** A mixed stone's parts, each type in a style of its own, or the outline around all that a rejection looked at. */
export function outlineMarks({ mixture, summary }, view) {
  const mark = ({ kind, label, text, box }) => {
    if (kind === "rejected") return place(h("div.mark.refused", {}, h("span.tag", {}, `✕ ${text}`)), box, view);
    // Two types' boxes can overlap in most of their area, so a name takes the corner that lies away from the others.
    const others = mixture.filter((part) => part.label !== label).map(({ boxes }) => boxes[0]);
    const before = (at, size) => others.reduce((sum, other) => sum + box[at] + box[size] / 2 - other[at] - other[size] / 2, 0) < 0;
    const [start, top] = [before("x", "width"), before("y", "height")];
    // The evidence's tags lie inside the parts, so a part's own stands outside it where there is room.
    const room = top ? box.y - view.y : view.y + view.height - box.y - box.height;
    const attributes = {
      "data-label": label,
      "data-part": mixture.findIndex((part) => part.label === label) % 3,
      "data-spot": `${start ? "start" : "end"} ${room < LINE * view.height ? (top ? "top" : "bottom") : top ? "above" : "below"}`,
    };
    return place(h("div.mark.part", attributes, h("span.tag", {}, text)), box, view);
  };
  return summary.outlines.filter(({ kind }) => kind !== "region").map(mark);
}

/** The region that the result is about, if there is one. */
export function regionMark({ summary }, view) {
  const region = summary.outlines.find(({ kind }) => kind === "region");
  if (!region) return null;
  const roomAbove = region.box.y - view.y >= TAG * view.height;
  return place(h("div.region", { "data-spot": roomAbove ? "start above" : "start top" }, h("span.tag", {}, region.text)), region.box, view);
}
