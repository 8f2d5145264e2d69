// The answer, or the doubt. A doubt has no type in large letters, no percentage and no bars.

import { h, typeName } from "../common/dom.js";
import { chance, count, list, nameOf, percent } from "../common/format.js";

const LISTED = 3;

/** `about` says what was judged: "This frame", or "The drawn region". */
export function answerCard(answer, model, about) {
  const parts = answer.prediction ? named(answer, model, about) : doubted(answer, model, about);
  return h("div.answer", { "data-status": answer.status }, parts);
}

/** The card's place while there is no answer. */
export const waitingCard = (title, advice) =>
  h("div.answer", { "data-status": "none" }, h("div.verdict", {}, h("h2", {}, title), h("p", {}, advice)));

function named({ prediction, classes }, model, about) {
  const row = ({ label, probability }) =>
    h(
      "li",
      {},
      h("span.name", {}, nameOf(model, label)),
      h("span.track", {}, h("span.fill", { style: { width: percent(probability, 1) } })),
      h("span.number", {}, chance(probability)),
    );
  return [
    h(
      "div.verdict",
      {},
      h("p.about", {}, `${about} looks most like`),
      h("h2", {}, typeName(prediction)),
      record(model),
    ),
    h("ol.chances", { "aria-label": "Probabilities" }, classes.slice(0, LISTED).map(row)),
  ];
}

/** A probability alone flatters a weak model, so its measured record stands beside it. */
function record(model) {
  if (model.demo) return null;
  const right = model.results.test?.accuracy_when_ok;
  const measured =
    right == null
      ? "This model's answers have not been measured on test images."
      : `On test images, ${chance(right)} of this model's answers were right.`;
  const warned = model.warnings.length > 0 && ` Its card has ${count(model.warnings.length, "warning")}.`;
  return h("p.record", {}, measured, warned);
}

function doubted({ status, reasons, plausible, mixture = [] }, model, about) {
  const uncertain = status === "uncertain";
  const mixed = reasons.some((reason) => reason.code === "mixed");
  const doubt = mixed ? "Uncertain: it may be mixed" : "Uncertain: no type is named";
  const open = plausible.map((label) => nameOf(model, label)).sort();
  const shares = mixture.map((part) => `${nameOf(model, part.label)} (${percent(part.share)})`);
  return [
    h("span.sign", { "aria-hidden": "true" }, uncertain ? "?" : "✕"),
    h(
      "div.verdict",
      {},
      h("p.about", {}, about),
      h("h2", {}, uncertain ? doubt : "Rejected: this cannot be judged"),
      shares.length > 0 && h("p", {}, `Parts of the surface look like ${list(shares)}.`),
      open.length > Math.max(1, shares.length) && h("p", {}, `Not ruled out: ${list(open)}.`),
    ),
    h("div.advice", {}, h("h3", {}, "What to try"), reasons.map((reason) => h("p", {}, reason.message))),
  ];
}
