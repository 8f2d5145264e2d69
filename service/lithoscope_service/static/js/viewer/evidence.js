// The panel beside the frame: choose a type, then one of its reference cases.

import { byId, fill, h } from "../common/dom.js";
import { picture } from "../common/pictures.js";
import { frameAlone } from "./answer.js";
import { comparison } from "./comparison.js";
import { markTag, referencesOf } from "./marks.js";

export class EvidencePanel {
  #summary = h("p.summary");
  #references = h("div.references", { role: "radiogroup", "aria-label": "Reference cases" });
  #detail = h("div");
  #onHighlight;
  #shot;
  #chosen;

  constructor(onHighlight) {
    this.#onHighlight = onHighlight;
  }

  /** `inCase`: the answer above is the case's, so the frame's own is given here. `label` is the type to begin with. */
  show(shot, inCase, label = shot.result.classes[0]?.label) {
    [this.#shot, this.#chosen] = [shot, null];
    const { result } = shot;
    const own = inCase && h("div", {}, frameAlone(shot));
    const model = h("p.ledger.muted", {}, result.summary.model);
    if (!result.classes.length) return fill(byId("evidence"), own, noEvidence(result.summary, inCase), model);
    const heading = h("h2.unseen", {}, "Evidence");
    fill(byId("evidence"), heading, own, this.#types(label), this.#summary, this.#references, this.#detail, model);
    this.#showType(label);
  }

  choose(id) {
    [...this.#references.querySelectorAll("input")].find((input) => input.value === id)?.click();
  }

  /** The leader, the runner-up and all that are plausible have buttons. The rest are in a list. */
  #types(first) {
    const { summary, plausible } = this.#shot.result;
    const near = summary.classes.filter(({ label }, rank) => rank < 2 || label === first || plausible.includes(label));
    const far = summary.classes.filter((type) => !near.includes(type));
    const pick = ({ target }) => {
      if (target !== others) others.value = "";
      else for (const input of group.querySelectorAll("input")) input.checked = false;
      this.#showType(target.value);
    };
    const others = h(
      "select",
      { "aria-label": "Why not another type?", onchange: pick },
      h("option", { value: "", disabled: true, selected: true }, "Why not…"),
      far.map(({ label, name }) => h("option", { value: label }, name)),
    );
    const group = h(
      "div.row",
      { role: "radiogroup", "aria-label": "Type" },
      near.map(({ label, question }) => h("label.choice", {}, radio("type", label, label === first, pick), question)),
    );
    return h("div.row.types", {}, group, far.length > 0 && others);
  }

  #showType(label) {
    const { result } = this.#shot;
    const { classes, references } = result.summary;
    const type = classes.find((one) => one.label === label);
    const entries = referencesOf(result, label);
    const card = (entry, rank) =>
      h(
        "label.choice",
        {},
        radio("reference", entry.id, rank === 0, () => this.#showReference(entry.id)),
        picture(entry.image_url, ""),
        markTag(entry) || h("span.untagged"),
        h("span.muted", {}, ` ${references[entry.id].short_title} `),
        h("strong", {}, references[entry.id].contribution.text),
      );
    fill(this.#summary, type.why_not);
    fill(this.#references, entries.map(card));
    this.#showReference(entries[0]?.id);
  }

  async #showReference(id) {
    const shot = this.#shot;
    const draw = (missing) => {
      if (this.#shot !== shot || this.#chosen !== id) return;
      const entry = shot.result.prototypes.find((one) => one.id === id);
      fill(this.#detail, entry && comparison(entry, shot, missing));
      this.#onHighlight(referencesOf(shot.result, entry?.label), entry);
      return entry;
    };
    this.#chosen = id;
    if (draw("Measuring what this match relies on…")?.descriptors.local !== null) return;
    await shot.describeAll().then(
      () => draw(),
      (error) => draw(`What this match relies on could not be measured. ${error.message}`),
    );
  }
}

const radio = (name, value, checked, onchange) => h("input", { type: "radio", name, value, checked, onchange });

function noEvidence({ tiles, advice }, withAdvice) {
  return [
    h("h2", {}, "No evidence to show"),
    withAdvice && advice.map((text) => h("p", {}, text)),
    h("p.muted", {}, "The picture is examined in square tiles, and none of them could be used."),
    h("ul.muted", {}, tiles.map((text) => h("li", {}, text))),
  ];
}
