// Parts of a frame, as canvases.

import { h } from "../common/dom.js";

/** `part` of a bitmap, with its longest side `longest` pixels long. */
export function cutOut(bitmap, part, longest, label) {
  const scale = longest / Math.max(part.width, part.height);
  const [width, height] = [part.width, part.height].map((side) => Math.max(1, Math.round(side * scale)));
  const canvas = h("canvas", { width, height, role: "img", "aria-label": label });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, part.x, part.y, part.width, part.height, 0, 0, width, height);
  return canvas;
}
