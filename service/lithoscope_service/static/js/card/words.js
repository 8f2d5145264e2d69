// What was measured, in words: those who gave the images, shares and intervals.

import { h } from "../common/dom.js";
import { percent } from "../common/format.js";

export const paragraph = (...sentences) => h("p", {}, sentences.filter(Boolean).join(" "));

export const number = (value) => value.toLocaleString("en");

export const images = (count) => `${number(count)} ${count === 1 ? "image" : "images"}`;

/** Whether every image is known to be of some patient or specimen, so that they can be counted. */
export const counted = ({ contributors }) => Boolean(contributors) && !contributors.ungrouped;

/** "12 patients". It holds only where they are `counted`. */
export function contributors(count, card) {
  const specimen = card.demo ? "phantom" : card.stones ? "stone" : "specimen";
  const nouns = { patients: ["patient"], specimens: [specimen], groups: card.demo ? [specimen] : ["patient", specimen] };
  return `${number(count)} ${nouns[card.contributors.unit].map((noun) => (count === 1 ? noun : `${noun}s`)).join(" or ")}`;
}

/** "240 images from 12 patients". */
export const imagesFrom = (count, groups, card) => images(count) + (counted(card) ? ` from ${contributors(groups, card)}` : "");

/** A whole percentage that says "all" or "none" only if that is so. */
export function share(value) {
  const text = percent(value);
  if (text === "100%" && value < 1) return ">99%";
  return text === "0%" && value > 0 ? "<1%" : text;
}

/** Rounded outward. */
export const interval = ([low, high]) => `${Math.floor(100 * low)} to ${Math.ceil(100 * high)}%`;

/** Older bundles store no such share. It is rounded to whole images, so that none is exactly 0. */
export const uncertainShare = ({ images: total, ok, rejected }) => Math.abs(Math.round(total * (1 - ok - rejected))) / total;

/** The measured splits of `results`, the one to go by first. */
export function checks(card, results = card.results) {
  const names = { test: "Final test", val: card.calibration.folds ? "Cross-validation" : "Validation" };
  const present = Object.keys(names).filter((split) => results[split]);
  return present.map((split) => ({ split, name: names[split], ...results[split] }));
}
