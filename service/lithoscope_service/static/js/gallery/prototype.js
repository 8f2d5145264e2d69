// One prototype: where it comes from, what it relies on, and what else in the training set is like it.

import { descriptorBars } from "../common/bars.js";
import { h, place } from "../common/dom.js";
import { decimal, nameOf, titleOf } from "../common/format.js";
import { noPicture } from "../common/pictures.js";
import { addressedCard } from "./address.js";
import { enlargeable } from "./enlarge.js";

const LEFT_OUT = "Left out at export";
const APART =
  "Its nearest patches each come from another patient or specimen. If they are of other types, it does not stand for its own type alone. " +
  "The model learnt from them too, so their agreement is no measure of accuracy.";
const NOT_APART =
  "Its nearest patches may come from its own patient or specimen, so their agreement says little. " +
  "If they are of other types, it does not stand for its own type alone.";

export const cutGallery = (gallery) => ({
  lead:
    "Every answer points to these reference cases, the model's prototypes. Each is cut from one training image. " +
    (gallery.neighbours_from_other_groups ? APART : NOT_APART),
  controls: () => null,
  card: (prototype, axis, groups) => prototypeCard(prototype, gallery, axis, groups),
});

/** `groups` is how many patients or specimens its type was learnt from, if that is known. */
function prototypeCard(prototype, gallery, axis, groups) {
  const name = titleOf(gallery, prototype);
  const figure = (square, caption) => h("figure", {}, square, h("figcaption", {}, caption));
  return addressedCard(
    gallery,
    prototype,
    name,
    h("p.muted.push", { title: "What a unit of similarity adds to its type's score" }, `${prototype.id}, weight ${decimal(prototype.weight)}`),
    h(
      "div.pair",
      {},
      !prototype.whole && figure(sourceView(prototype, name), "In its source view"),
      figure(enlargeable(prototype.image_url, name), prototype.whole ? `Whole ${gallery.model.stones ? "stone" : "picture"}` : "Region"),
    ),
    h("h4", {}, "Global descriptors"),
    descriptorBars([{ name: "global", values: prototype.descriptors.global, hatched: true }], axis),
    h("h4", {}, gallery.neighbours_from_other_groups ? "Nearest in other patients or specimens" : "Nearest in other training images"),
    neighbours(prototype, gallery, groups),
  );
}

function sourceView({ source_url, source_box }, name) {
  if (!source_url) return noPicture(LEFT_OUT);
  const onload = (square, { naturalWidth: side }) => {
    if (source_box) square.append(place(h("span.mark.chosen"), source_box, { x: 0, y: 0, width: side, height: side }));
  };
  return enlargeable(source_url, `The source view of ${name}`, { onload });
}

function neighbours(prototype, gallery, groups) {
  const { neighbours: nearest, label } = prototype;
  if (!nearest.length) return h("p.muted", {}, "This model's export recorded none.");
  const item = (near) => {
    const [name, other] = [nameOf(gallery, near.label), near.label !== label];
    return h(
      other ? "li.other" : "li",
      {},
      near.image_url ? enlargeable(near.image_url, `A patch of ${name}, near ${titleOf(gallery, prototype)}`) : noPicture(LEFT_OUT),
      other && h("span.flag", {}, "other type "),
      h("span", {}, name),
      h("span.muted", {}, h("span.unseen", {}, " similarity "), decimal(near.similarity)),
    );
  };
  const own = nearest.filter((near) => near.label === label).length;
  const most = groups && groups <= nearest.length ? `, and no more than ${groups - 1} could be: too few others gave this type` : "";
  const doubt = gallery.neighbours_from_other_groups ? most : ", but they may show its own specimen";
  const tally = `${own} of ${nearest.length} ${own === 1 ? "is" : "are"} of its own type${doubt}. The numbers are similarities.`;
  return [h("ol.neighbours", {}, nearest.map(item)), h("p.muted.note", {}, tally)];
}
