// The answer, or the doubt. Like all that shows a result, it lays out the result's `summary` and words nothing itself.

import { h, typeName } from "../common/dom.js";

export const SIGNS = { uncertain: "?", rejected: "✕" };

/** A mixed stone's status is `uncertain`, but it has an answer. */
export const signOf = (status, { components }) => (components.length ? "+" : SIGNS[status]);

/** With `onComponent`, each type of a case's or a sighting's mixed stone has a button that leads to its frame. */
export function answerCard({ status, mixture, summary }, onComponent) {
  const { lead, title, subtype, notices, statements, record, probabilities, advice, components } = summary;
  const paragraph = (text) => h("p", {}, text);
  const sign = signOf(status, summary);
  const show = ({ title: name, where }, at) => where && h("button", { onclick: () => onComponent(mixture[at]) }, `Show ${name}`);
  const buttons = onComponent ? components.map(show).filter(Boolean) : [];
  return h(
    "div.answer",
    { "data-status": status },
    sign && h("span.sign", { "aria-hidden": "true" }, sign),
    h(
      "div.verdict",
      {},
      h("p.about", {}, lead),
      h("div.finding", {}, h("h2", {}, typeName({ name: title, subtype })), h("div", {}, statements.map(paragraph))),
      notices.map((text) => h("p.notice", {}, text)),
      h("p.record", {}, record),
      buttons.length > 0 && h("div.row.components", {}, buttons),
    ),
    probabilities.length > 0 && h("ol.chances", { "aria-label": "Probabilities" }, probabilities.map(probabilityRow)),
    advice.length > 0 && h("div.advice", {}, h("h3", {}, "What to try"), advice.map(paragraph)),
  );
}

/** Its lead says which one it is, so that it cannot pass for the case's. */
export const sightingCard = ({ status, mixture, words }, onComponent) =>
  answerCard({ status, mixture, summary: { ...words, lead: [h("strong", {}, `${words.name}, ${words.span}. `), words.lead] } }, onComponent);

/** The card's place while there is no answer. */
export const waitingCard = (title, advice) =>
  h("div.answer", { "data-status": "none" }, h("div.verdict", {}, h("h2", {}, title), h("p", {}, advice)));

const probabilityRow = ({ name, value, text }) =>
  h(
    "li",
    {},
    h("span.name", {}, name),
    h("span.track", {}, h("span.fill", { style: { width: `${100 * value}%` } })),
    h("span.number", {}, text),
  );

/** What a case's frame says by itself, and whether it counted. One that counted in its sighting needs no warning. */
export const frameAlone = ({ study, frame, result: { summary } }) => [
  h(frame.weight || study.sightingOf(frame)?.frames.includes(frame.frame) ? "p.counted" : "p.notice", {}, frame.words.statement),
  h("p.own", {}, h("strong", {}, summary.alone), summary.statements.map((text) => ` ${text}`)),
];
