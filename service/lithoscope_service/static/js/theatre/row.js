// The stones so far and the views that were kept, in their order.

import { byId, fill, h, place } from "../common/dom.js";
import { noPicture, picture } from "../common/pictures.js";
import { clock } from "../viewer/clock.js";

let items = new Map(); // by what they show, so that their pictures do not flicker

/** Without `final` stones, one whose answer is too young is left out. */
export function showRow({ stones, stills, kept }, final) {
  const shown = final ?? stones.filter(({ progress }) => progress >= 1);
  const entries = [
    ...shown.map((stone, index) => ({ stone, number: index + 1, time: stone.answer.start })),
    ...kept.map((frame) => ({ frame, time: frame.time })),
  ].sort((a, b) => a.time - b.time);
  const keyOf = ({ stone, number, frame }) => frame ?? [number, stone.answer.shown, stone.summary.title].join();
  const make = ({ stone, number, frame }) => (frame ? keptItem(frame) : stoneItem(stone, number, stills.get(stone.answer.shown)));
  const [row, before] = [byId("so-far"), items];
  items = new Map(entries.map((entry) => [keyOf(entry), before.get(keyOf(entry)) ?? make(entry)]));
  if (items.size === before.size && [...items.keys()].every((key) => before.has(key))) return;
  for (const [key, item] of before) {
    if (!items.has(key)) URL.revokeObjectURL(item.querySelector("img")?.src ?? "");
  }
  fill(row, [...items.values()]);
  row.scrollTo(row.scrollWidth, row.scrollHeight);
}

function imageOf({ jpeg }, tag, alt) {
  const image = h(tag, { alt });
  jpeg.then((blob) => (image.src = URL.createObjectURL(blob)));
  return image;
}

function stoneItem({ answer, summary }, number, still) {
  const reference = still?.reference ? picture(still.reference.image_url, still.reference.title) : noPicture("No reference");
  return h(
    "li",
    { "data-status": answer.status },
    h("div.pair", {}, still ? cropped(still) : noPicture("No picture"), reference),
    h("p", {}, h("span.muted", {}, `${number} `), summary.title, h("span.when", {}, ` at ${clock(answer.start)}`)),
  );
}

function cropped(still) {
  const { x, y, width, height } = still.crop;
  const side = Math.max(width, height);
  const square = { x: x + (width - side) / 2, y: y + (height - side) / 2, width: side, height: side };
  return h("span.picture", {}, place(imageOf(still, "img.cropped", "Its best frame"), { x: 0, y: 0, ...still.image }, square));
}

function keptItem(frame) {
  const image = imageOf(frame, "img", `Save the view that was kept at ${clock(frame.time)}`);
  const link = h("a.picture", { download: `lithoscope_view_${clock(frame.time).replaceAll(":", "-")}.jpg` }, image);
  image.onload = () => (link.href = image.src);
  return h("li.kept", {}, link, h("p", {}, "Kept", h("span.when", {}, ` at ${clock(frame.time)}`)));
}
