// How far the model's answers can be trusted: how it was calibrated, its track record, and untaught types.

import { section, table } from "../common/dom.js";
import { count, nameOf, percent } from "../common/format.js";
import { expectedRight, givesNoOk, NEXT_ANSWERS, unitOf } from "../common/record.js";
import { contributors, counted, paragraph } from "./words.js";

export function method(card) {
  const { error_rate, groups, supported, folds, case: several } = card.calibration;
  const judged = counted(card) ? contributors(groups, card) : `${count(groups, "group")} of pictures (such as patients)`;
  const aim = `at most ${Number((100 * error_rate).toPrecision(3))} in 100 of its answers are wrong`;
  const outcome = () => {
    if (givesNoOk(card)) return `The results could not show that ${aim}, however sure it is. So it names no type.`;
    if (!supported) return `It aims to name a type only when so sure that ${aim}. They were too few to show that it does.`;
    return `From those results it was set to name a type only when so sure that ${aim}.`;
  };
  const cases = () => {
    if (!several) return "Cases of several frames were not measured apart, and are judged as single frames are.";
    if (several.by_type) return `It was measured apart on ${severalName(several).toLowerCase()}.`;
    return several.confident >= 1
      ? "The same could not be shown for cases of several frames, so it names no type for them."
      : "Cases of several frames were measured apart, and have a threshold of their own.";
  };
  return section(
    "When it names a type",
    paragraph(
      folds
        ? `Its ${judged} were divided into ${folds} parts. Each part was judged by a copy of the model that had learnt only from the other parts.`
        : `It was tried on ${judged} that were kept out of its training.`,
      outcome(),
      card.calibration.thresholds.by_type && "Each type must pass by itself. One that does not can lead, but is never named.",
      !givesNoOk(card) && cases(),
    ),
    thresholdTable(card),
  );
}

const severalName = ({ recordings }) => (recordings ? "Whole recordings" : "Several frames");

function thresholdTable(card) {
  const { thresholds, case: several } = card.calibration;
  if (!thresholds.by_type || givesNoOk(card)) return null;
  const kinds = [["One frame", thresholds], several && [severalName(several), several]].filter(Boolean);
  const least = ({ by_type }, label) => (Object.hasOwn(by_type, label) ? `${percent(by_type[label])} sure` : "never");
  const rows = card.classes.map(({ label, name }) => [name, ...kinds.map(([, kind]) => least(kind, label))]);
  return table("How sure it must be to name each type", ["Named from", ...kinds.map(([name]) => name)], rows);
}

export function trackRecord(card) {
  const { bands, thresholds, case: several } = card.calibration;
  if (!bands) return section("Track record", paragraph("This model has no track record. Train it again to get one."));
  return section(
    "Track record",
    paragraph(
      "Each answer is shown with its row below. A row says how often the leading type was right in pictures that the model had not learnt from.",
      thresholds.by_type
        ? card.stones && "Right means that the laboratory named it as the main component. A mixed answer is right if it held that, and no type that the laboratory did not find."
        : "A patient who gave several types counts once for each.",
      `The last column is what to expect of the next ${NEXT_ANSWERS} such answers, 19 times in 20, if the patients and the equipment stay alike.`,
    ),
    bandTable("One frame", bands, card),
    several && bandTable(severalName(several), several.bands, card),
  );
}

function bandTable(title, bands, card) {
  const knowsSecond = bands.some(({ record }) => record.second_component != null);
  const kindOf = ({ ok, label, mixed }) => {
    if (mixed) return "Names a mixture";
    if (label == null) return ok ? "Names a type" : "Uncertain";
    return ok ? `Names ${nameOf(card, label)}` : `${nameOf(card, label)} leads, unnamed`;
  };
  const row = (own) => {
    const { least, record } = own;
    const next = bands.find((band) => kindOf(band) === kindOf(own) && band.least > least)?.least;
    const from = next ? `${percent(least)} to ${percent(next)}` : `${percent(least)} or more`;
    const sureness = least ? from : next && `under ${percent(next)}`;
    return [
      kindOf(own) + (sureness ? `, ${sureness} sure` : ""),
      `${record.right} of ${record.of} ${unitOf(record, card)}`,
      ...(knowsSecond ? [record.second_component ?? "–"] : []),
      expectedRight(record),
    ];
  };
  const rows = bands.filter((band) => band.record.of).sort((a, b) => b.ok - a.ok || kindOf(a).localeCompare(kindOf(b)) || b.least - a.least);
  const headings = [title, "Right so far", knowsSecond && "Were mixed", `Of the next ${NEXT_ANSWERS}`];
  return table(`Track record: ${title}`, headings.filter(Boolean), rows.map(row));
}

export function untaughtTypes(card) {
  const shares = Object.entries(card.calibration.left_out ?? {});
  const risk = "The model can mistake a type that it was not taught for one that it was.";
  if (!shares.length) return section("Types that it was not taught", paragraph(risk, "How often has not been measured."));
  if (givesNoOk(card)) return section("Types that it was not taught", paragraph("The model names no type, so it names none for these either. It may still rank one first."));
  const rows = shares.map(([label, share]) => [nameOf(card, label), percent(share)]);
  return section(
    "Types that it was not taught",
    paragraph(
      risk,
      "To see how often, each type was left out of training in turn, and then shown to the model.",
      "Every answer that named a type was then wrong, so a lower share is better.",
      card.calibration.thresholds.by_type
        ? "The track record counts such mistakes only as often as its own data held untaught types."
        : "The track record does not count such mistakes.",
    ),
    table("Types left out of training", ["Type left out", "Its images named as another type"], rows),
  );
}
