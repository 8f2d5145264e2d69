// What was measured: by type with intervals, and in all.

import { h, section, table } from "../common/dom.js";
import { decimal, nameOf, percent } from "../common/format.js";
import { givesNoOk } from "../common/record.js";
import { checks, contributors, counted, interval, number, paragraph, share, uncertainShare } from "./words.js";

const COLUMNS = {
  right: "Named rightly",
  wrong: "Named wrongly",
  uncertain: "Uncertain",
  rejected: "Rejected",
  leading: "Ranked first, sure or not",
  right_when_named: "Right, when it names this type",
};
const NAMING = ["right", "wrong", "right_when_named"];
const SHARES = {
  ok: "Named a type",
  uncertain: "Uncertain",
  rejected: "Rejected",
  accuracy_when_ok: "Right, when it named a type",
  coverage: "True type not ruled out",
  accuracy: "Leading type right (a rejection is wrong)",
  balanced_accuracy: "The same, with types weighing equally",
};

/** The splits that have results by type: of whole recordings first, if there were any, and then of images. */
const byType = (card) => [
  ...checks(card, card.recording_results ?? {}).map((check) => ({ ...check, name: `${check.name}, whole recordings`, unit: "Recordings" })),
  ...checks(card).map((check) => ({ ...check, unit: "Images" })),
].filter((check) => check.by_class);

const small = (text) => h("small", {}, text);

const cell = ({ count, of, interval: range }) => (of ? [h("strong", {}, share(count / of)), small(`${number(count)} of ${number(of)}`), small(interval(range))] : "–");

export function resultsByType(card) {
  const measured = byType(card);
  if (!measured.length) return section("Results by type", paragraph("This older model has no results by type, and no intervals. Export or train it again to get them."));
  return section(
    "Results by type",
    card.demo && h("p.caution", {}, "These figures are of rendered phantoms."),
    paragraph(
      !givesNoOk(card) && "The four shares from “Named rightly” to “Rejected” add up to all images of a type.",
      "Under each share are its count and its 95% confidence interval: the range that the true share probably lies in.",
      counted(card)
        ? "Images of one patient or specimen tend to be right or wrong together, so only more of those narrow it."
        : "It is too narrow if images of one patient were counted as if they came from several.",
    ),
    measured.map((check) => [h("h3", {}, check.name), h("p.muted", {}, meaning(check, card)), typeTable(check, card)]),
  );
}

function meaning({ split }, card) {
  if (split === "test") return "These images were set aside, and had no part in making the model. Go by these figures.";
  const judged = card.calibration.folds
    ? "These are the training and validation images, each judged by a copy of the model that had not learnt from it."
    : "The model did not learn from these images.";
  return `${judged} They were also used to set how sure it must be, so the figures are somewhat too good.`;
}

function typeTable({ name, unit, overall, by_class }, card) {
  const columns = Object.keys(COLUMNS).filter((key) => !(givesNoOk(card) && NAMING.includes(key)));
  const row = (title, tally) => [
    title,
    [number(tally.right.of), counted(card) && small(contributors(tally.groups, card))],
    ...columns.map((key) => cell(tally[key])),
  ];
  const rows = [...Object.entries(by_class).map(([label, tally]) => row(nameOf(card, label), tally)), row("All", overall)];
  return table(`Results by type: ${name}`, ["Type", unit, ...columns.map((key) => COLUMNS[key])], rows);
}

export function secondComponents(card) {
  const rowsOf = ({ by_class }) =>
    Object.entries(by_class)
      .filter(([, { found_second, claimed_falsely }]) => found_second?.of || claimed_falsely?.of)
      .map(([label, tally]) => [nameOf(card, label), cell(tally.found_second ?? {}), cell(tally.claimed_falsely ?? {})]);
  const measured = byType(card).filter((check) => rowsOf(check).length);
  if (!measured.length) return card.stones && section("Mixed stones", paragraph("How often it finds a second component has not been measured."));
  return section(
    "Mixed stones",
    paragraph(
      "“Found” is of the stones in which the laboratory gave this type 20% or more, beside a larger one. Not every such part comes into view.",
      "“Claimed falsely” is of the answers that named this type in a mixture: the laboratory did not find it.",
    ),
    measured.map((check) => table(`Second components: ${check.name}`, [check.name, "Found", "Claimed falsely"], rowsOf(check))),
  );
}

export function stoneFinder({ finder, stones }) {
  if (!finder) return null;
  const [subject, background] = stones ? ["stone", "Tissue"] : ["subject", "Background"];
  const rows = [
    [`${background} taken for a ${subject}`, cell(finder.false_stones)],
    [`A ${subject} missed`, cell(finder.missed_stones)],
    finder.dice != null && ["Overlap with the given outlines (Dice, at best 1)", decimal(finder.dice)],
  ];
  return section(
    `Finding the ${subject}`,
    paragraph("These are frames of patients or specimens that it had not learnt from."),
    table(`Finding the ${subject}`, null, rows.filter(Boolean)),
  );
}

export function overallResults(card) {
  const splits = checks(card).map((check) => ({ ...check, uncertain: uncertainShare(check) }));
  if (!splits.length) return null;
  const row = (name, text) => [name, ...splits.map(text)];
  return section(
    "Results in all",
    table("Results by split", row("Measure", ({ name }) => name), [
      row("Images", ({ images }) => number(images)),
      !card.contributors && row("Groups (specimens or patients)", ({ groups }) => number(groups)),
      ...Object.entries(SHARES).map(([key, name]) => row(name, (one) => (one[key] == null ? "–" : percent(one[key], 1)))),
    ].filter(Boolean)),
    card.demo && h("p.caution", {}, "These figures are of rendered phantoms."),
  );
}
