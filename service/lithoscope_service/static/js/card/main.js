// The model card, for a head of department: a summary and the limits first, and the technical facts last.

import { request } from "../common/api.js";
import { byId, fill, h, section, table } from "../common/dom.js";
import { percent, sum } from "../common/format.js";
import { load, warnIfDemo } from "../common/page.js";
import { method, trackRecord, untaughtTypes } from "./calibration.js";
import { overallResults, resultsByType, secondComponents, stoneFinder } from "./results.js";
import { limits, summary } from "./summary.js";
import { contributors, counted, number } from "./words.js";

const SPLITS = { train: "Training", val: "Validation", test: "Final test" };

function data(card) {
  const splits = Object.entries(card.data);
  const cell = (images, groups) => [number(images), images > 0 && counted(card) && h("small", {}, contributors(groups, card))];
  const row = ({ label, name, subtype }) => [
    subtype ? `${name} (${label}, ${subtype})` : name === label ? name : `${name} (${label})`,
    ...splits.map(([split, counts]) => cell(counts[label] ?? 0, card.contributors?.by_class[split][label])),
  ];
  const total = ["All", ...splits.map(([split, counts]) => cell(sum(Object.values(counts)), card.contributors?.by_split[split]))];
  const headings = ["Type", ...splits.map(([split]) => SPLITS[split] ?? split)];
  return section(
    "Images",
    table("Images by type and split", headings, [...card.classes.map(row), total]),
    card.calibration.folds > 0 && h("p.muted", {}, "The model learnt from the training and validation images together."),
  );
}

function facts({ id, family, device, seed, calibration, preprocessing, stones, created, software }) {
  const wholes = { view: "the whole view", stone: `the square around the ${stones ? "stone" : "subject"}` };
  const tiles = wholes[preprocessing.tiling] ?? `patches of ${preprocessing.patch_size} px`;
  return section(
    "The model",
    table("Facts about the model", null, [
      ["Identifier", h("code", {}, id)],
      ["Made", created ? `${created.slice(0, 16).replace("T", " ")} UTC` : "not recorded"],
      ["With Lithoscope", software ?? "not recorded"],
      ["Family", family],
      ["Running on", device],
      ["Looks at", `${tiles}, scaled to ${preprocessing.input_size} px`],
      ["Error rate aimed at", percent(calibration.error_rate, 1)],
      ["Seed", seed],
    ]),
  );
}

function settings({ recipe, calibration, perturbations, contrastive }) {
  const flat = (object, prefix = "") =>
    Object.entries(object).flatMap(([key, value]) => {
      if (key === "bands") return []; // they have their own table
      if (value?.constructor === Object) return flat(value, `${prefix}${key}.`);
      return [[prefix + key, typeof value === "number" ? String(Number(value.toPrecision(4))) : JSON.stringify(value)]];
    });
  const fold = (title, object) => h("details", {}, h("summary", {}, title), table(title, null, flat(object)));
  const strengths = !contrastive && fold("Perturbations", perturbations);
  return section("Settings", fold("Calibration", calibration), strengths, fold("Recipe", recipe));
}

load("The model card could not be loaded", async () => {
  const card = await request("model");
  warnIfDemo(card);
  const trust = [trackRecord(card), h("div", {}, method(card), untaughtTypes(card))];
  const details = h("div.grid", {}, data(card), overallResults(card), trust, secondComponents(card), stoneFinder(card), facts(card), settings(card));
  fill(byId("content"), summary(card), limits(card), resultsByType(card), details);
});
