// What is laid over the video: the outline, the held answer and the hint. The answer's words are the service's.

import { byId, fill, h, typeName } from "../common/dom.js";
import { announce } from "../viewer/tasks.js";

const SVG = "http://www.w3.org/2000/svg";

let shown = null; // the stone on the card, which is not made again for every frame

export function showVideo(video) {
  byId("pane").querySelector("video")?.remove();
  video.onresize = () => video.videoWidth && byId("pane").style.setProperty("--shape", video.videoWidth / video.videoHeight);
  byId("pane").prepend(video);
}

export function showOutline(polygons) {
  fill(byId("outline"), polygons?.map(polygon));
}

export function showUpdate({ image, stone_outline, hint }, stone) {
  byId("outline").setAttribute("viewBox", `0 0 ${image.width} ${image.height}`);
  showOutline(stone_outline);
  showHint(hint);
  if (stone === shown) return;
  shown = stone;
  fill(byId("held"), stone?.in_view && (stone.progress < 1 ? looking(stone) : held(stone)));
  announce(stone?.in_view && stone.progress >= 1 ? stone.summary.title : "");
}

/** It takes the answer's place, since that may no longer be about what is in view. */
export function showTrouble(title, advice) {
  shown = null;
  showOutline();
  showHint(null);
  fill(byId("held"), card("none", h("h2", {}, title), h("p", {}, advice)));
  announce(title);
}

function showHint(hint) {
  if (byId("hint").textContent !== (hint ?? "")) fill(byId("hint"), hint);
}

function polygon(points) {
  const element = document.createElementNS(SVG, "polygon");
  element.setAttribute("points", points.join(" "));
  return element;
}

const card = (status, ...content) => h("div", { "data-status": status }, content);

const looking = ({ progress }) =>
  card("none", h("h2", {}, "Looking…"), h("span.track", {}, h("span.fill", { style: { width: `${100 * progress}%` } })));

function held({ answer: { status }, summary: { lead, title, subtype, statements, advice, record, components } }) {
  return card(
    status,
    h("p.about", {}, lead),
    h("h2", {}, typeName({ name: title, subtype })),
    (status === "rejected" ? advice.slice(0, 1) : statements).map((text) => h("p", {}, text)),
    (status === "ok" || components.length > 0) && h("p.record", {}, record),
  );
}
