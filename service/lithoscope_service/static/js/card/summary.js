// The top of the card: what the model is and how it did, in a few sentences, and then its limits.

import { h, prose, section } from "../common/dom.js";
import { count, list, nameOf, sum } from "../common/format.js";
import { givesNoOk } from "../common/record.js";
import { checks, contributors, counted, images, imagesFrom, interval, paragraph, share, uncertainShare } from "./words.js";

const FEW_GROUPS = 10; // with fewer, even a faultless result has an interval that reaches below 70%

export function summary(card) {
  const [check] = checks(card);
  const silent = "This model never names a type. Every picture gets “uncertain” or “rejected”.";
  const entries = [
    ["What it does", purpose(card)],
    ["The images", [origin(card), amount(card)]],
    ["How it did", check ? outcome(check, card) : paragraph("Nothing was measured.")],
  ];
  return section(
    "In short",
    givesNoOk(card) && h("p.caution", {}, h("strong", {}, silent)),
    h("dl.summary.panel", {}, entries.map(([term, text]) => [h("dt", {}, term), h("dd", {}, text)])),
  );
}

function purpose({ classes, stones }) {
  return paragraph(
    `It looks at a picture${stones ? " of a kidney stone" : ""}, and chooses among ${count(classes.length, "type")}: ${list(classes.map(({ name }) => name))}.`,
    "It names one only when it is sure enough. Otherwise it answers “uncertain”, or rejects a picture that it cannot judge.",
    stones && "The type that it names is the main component: the stone need not be pure. If it sees two, it gives both.",
  );
}

function origin({ description, demo }) {
  if (description) return paragraph(description);
  if (demo) return paragraph("They are phantoms: pictures that a program rendered. None shows a real stone.");
  return h("p.caution", {}, prose("Nobody has recorded what these images are. Ask whoever trained the model to say so, with `lithoscope describe`."));
}

function amount(card) {
  const total = sum(Object.values(card.data).flatMap(Object.values));
  if (counted(card)) return paragraph(`There are ${imagesFrom(total, sum(Object.values(card.contributors.by_split)), card)}.`);
  if (card.demo) return paragraph(`There are ${images(total)}.`);
  const why = card.contributors ? `is not known: ${images(card.contributors.ungrouped)} came with no record of who gave them` : "was not recorded by this older model";
  return paragraph(`There are ${images(total)}. How many patients gave them ${why}.`);
}

const commonest = ({ by_class }) => Math.max(...Object.values(by_class).map(({ right }) => right.of));

function outcome(check, card) {
  const right = check.overall?.right_when_named.interval;
  return [
    card.demo && h("p.caution", {}, "Measured on rendered phantoms. These figures say nothing about real stones."),
    paragraph(
      `${check.name}: ${imagesFrom(check.images, check.groups, card)}, each judged by a model that had not learnt from it.`,
      `It named a type for ${share(check.ok)}, was uncertain for ${share(uncertainShare(check))}, and rejected ${share(check.rejected)}.`,
    ),
    check.accuracy_when_ok != null &&
      paragraph(`When it named a type, it was right ${share(check.accuracy_when_ok)} of the time${right ? ` (95% interval: ${interval(right)})` : ""}.`),
    paragraph(
      `Counting every image, the type that it ranked first was right for ${share(check.accuracy)}` +
        `${check.overall ? ` (95% interval: ${interval(check.overall.leading.interval)})` : ""}.`,
      check.by_class && `Always choosing the commonest type would get ${share(commonest(check) / check.images)}.`,
    ),
  ];
}

export function limits(card) {
  const always = [
    `It is not for diagnosis, and does not replace ${card.stones ? "a laboratory's analysis" : "a specialist's or a laboratory's findings"}.`,
    `It knows only these ${count(card.classes.length, "type")}, and may take anything else for one of them.`,
    "Its results hold only for pictures like those that it was measured on. With other equipment, light or patients, it may do much worse.",
  ];
  const items = [...always, ...weakTypes(card), ...card.warnings].map((text) => h("li", {}, prose(text)));
  return section("Limits", h("ul.limits", {}, items));
}

function weakTypes(card) {
  const [check] = checks(card);
  const tallies = Object.entries(check?.by_class ?? {});
  const about = (holds, sentence) => {
    const names = tallies.filter(([, tally]) => holds(tally)).map(([label]) => nameOf(card, label));
    return names.length ? [sentence(list(names))] : [];
  };
  return [
    ...about(({ leading }) => leading.count < leading.of / 2, (names) => `It missed most images of ${names}: it ranked another type first, or rejected them.`),
    ...about(
      ({ groups }) => counted(card) && groups < FEW_GROUPS,
      (names) => `The results for ${names} rest on fewer than ${contributors(FEW_GROUPS, card)}, so they say little.`,
    ),
  ];
}
