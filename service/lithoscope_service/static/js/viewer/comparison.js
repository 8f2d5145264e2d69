// One prototype's evidence: this region beside that reference case, and what the match relies on.

import { address } from "../common/api.js";
import { axisOf, descriptorBars, legend } from "../common/bars.js";
import { h, place } from "../common/dom.js";
import { picture } from "../common/pictures.js";
import { cutOut } from "./canvases.js";
import { referencesOf } from "./marks.js";

const SIDE = 448;

/** A reference's name, which leads to its card in the gallery of the model that answered. */
export function referenceLink({ id }, { model, summary }) {
  const href = `${address(`prototypes?model=${model.id}`)}#${encodeURIComponent(id)}`;
  return h("a", { href, title: "Its card in the gallery" }, summary.references[id].title);
}

/** `missing` is said in place of the sentence, while the local descriptors are not there. */
export function comparison(entry, { result, bitmap }, missing = "") {
  const [{ local, global }, words] = [entry.descriptors, result.summary.references[entry.id]];
  const series = [
    local && { name: "this picture (local)", values: local, texts: words.local },
    { name: "training set (global)", values: global, texts: words.global, hatched: true },
  ].filter(Boolean);
  const { score } = result.summary.classes.find(({ label }) => label === entry.label);
  const subject = `This ${words.extent}`;
  const wider = words.crop.width > entry.box.width || words.crop.height > entry.box.height;
  const region = [cutOut(bitmap, words.crop, SIDE, subject), wider && place(h("span.mark"), entry.box, words.crop)];
  const facts = (list) => h("dl.facts", {}, list.map(({ name, text }) => h("div", {}, h("dt", {}, name), h("dd", {}, text))));
  return h(
    "div.comparison",
    {},
    h("div.words", {}, h("p.sentence", {}, entry.sentence ?? missing), entry.against && h("p.against.muted", {}, entry.against)),
    h(
      "div.pair",
      {},
      h("figure", {}, h("span.picture", {}, region), h("figcaption", {}, subject)),
      h("figure", {}, picture(entry.image_url, "The reference case"), h("figcaption", {}, referenceLink(entry, result))),
    ),
    h("div.numbers", {}, facts([words.contribution]), h("details", {}, h("summary", {}, "Details"), facts(words.details), h("p.ledger.muted", {}, score))),
    h(
      "div.reliance",
      {},
      h("h3", {}, "What the match relies on"),
      descriptorBars(series, axisOf(referencesOf(result, entry.label).flatMap(descriptorSets))),
      legend(series),
      h("p.note.muted", {}, words.note),
    ),
  );
}

const descriptorSets = ({ descriptors }) => [descriptors.local, descriptors.global];
