// A heatmap on the stone, and the stone's outline. It is drawn as in `drawing/overlay.py`, which gives the reasons.

import { h } from "../common/dom.js";
import { cutOut } from "./canvases.js";
import { clamp, wholeOf } from "./geometry.js";

const VIRIDIS = [
  [68, 1, 84], [71, 45, 123], [59, 82, 139], [44, 114, 142], [33, 145, 140],
  [39, 173, 129], [92, 200, 99], [170, 220, 50], [253, 231, 37],
];
const SPREAD = 0.45; // in cells
const [TO_THE_EDGE, A_CELL_BEYOND] = [0.5, 0.004];
const [RELIEF, RELIEF_STEPS] = [1.2, 2];
const SIDE = 720; // canvas pixels

/** To be stretched over the heatmap's box. It is clear off the stone. */
export function heatmapCanvas({ box, values }, { stone_outline: stone, summary }, bitmap) {
  const surface = cutOut(bitmap, box, SIDE);
  const { width, height } = surface;
  const [low, top] = [summary.scale_start.value, summary.scale.value];
  const sums = smooth(values.map((row) => row.map((value) => (value === null ? 0 : (value - low) / (top - low)))), surface);
  const weights = smooth(values.map((row) => row.map((value) => Number(value !== null))), surface);
  const coarse = cutOut(surface, wholeOf(surface), RELIEF_STEPS * Math.max(values.length, values[0].length));
  const [grey, around] = [surface, coarse].map((picture) => greys(picture, surface));
  const [image, least] = [new ImageData(width, height), stone?.length ? A_CELL_BEYOND : TO_THE_EDGE];
  for (let at = 0; at < width * height; at++) {
    if (weights[at] <= least || !grey[at]) continue; // what is black lies outside the field of view
    const [colour, relief] = [COLOURS[Math.round(255 * clamp(sums[at] / weights[at], 0, 1))], RELIEF * (grey[at] - around[at])];
    for (let channel = 0; channel < 3; channel++) image.data[4 * at + channel] = colour[channel] + relief;
    image.data[4 * at + 3] = 255;
  }
  const canvas = h("canvas.heatmap", { width, height, "aria-hidden": "true" });
  const context = canvas.getContext("2d");
  context.putImageData(image, 0, 0);
  if (stone?.length) {
    context.globalCompositeOperation = "destination-in";
    context.fill(pathOf(stone, box, canvas));
  }
  return canvas;
}

/** A thin line around the stone, to be stretched over `view`. */
export function outlineCanvas({ stone_outline: stone }, view) {
  if (!stone?.length) return null;
  const scale = SIDE / Math.max(view.width, view.height);
  const canvas = h("canvas.outline", { width: Math.ceil(view.width * scale), height: Math.ceil(view.height * scale), "aria-hidden": "true" });
  Object.assign(canvas.getContext("2d"), { strokeStyle: "#f0f0f0", lineWidth: 1.5, lineJoin: "round" }).stroke(pathOf(stone, view, canvas));
  return canvas;
}

export const ramp = () => h("span.ramp", { style: { background: `linear-gradient(to right, ${VIRIDIS.map((rgb) => `rgb(${rgb})`)})` } });

const COLOURS = Array.from({ length: 256 }, (_, level) => {
  const position = (level / 255) * (VIRIDIS.length - 1);
  const step = Math.min(VIRIDIS.length - 2, Math.floor(position));
  return VIRIDIS[step].map((from, channel) => from + (VIRIDIS[step + 1][channel] - from) * (position - step));
});

/** Polygons of the frame, on a canvas that shows `box`. */
function pathOf(polygons, box, { width, height }) {
  const point = ([x, y]) => [((x - box.x) * width) / box.width, ((y - box.y) * height) / box.height];
  return new Path2D(polygons.map((polygon) => `M${polygon.map(point).join("L")}Z`).join(""));
}

/** The brightness of each pixel of `picture`, when it is stretched to this size. */
function greys(picture, { width, height }) {
  const context = h("canvas", { width, height }).getContext("2d");
  context.drawImage(picture, 0, 0, width, height);
  const { data } = context.getImageData(0, 0, width, height);
  return new Float32Array(width * height).map((_, at) => 0.299 * data[4 * at] + 0.587 * data[4 * at + 1] + 0.114 * data[4 * at + 2]);
}

/** A grid of cells as pixels, row by row. */
function smooth(cells, { width, height }) {
  const across = gaussianWeights(width, cells[0].length);
  const rows = cells.map((row) => Float32Array.from(across, (near) => near.reduce((sum, [cell, weight]) => sum + weight * row[cell], 0)));
  const pixels = new Float32Array(width * height);
  gaussianWeights(height, cells.length).forEach((near, y) => {
    for (const [cell, weight] of near) for (let x = 0; x < width; x++) pixels[y * width + x] += weight * rows[cell][x];
  });
  return pixels;
}

/** For each pixel along a side, pairs of a cell near it and that cell's weight. The weights add up to 1. */
function gaussianWeights(pixels, cells) {
  return Array.from({ length: pixels }, (_, pixel) => {
    const position = ((pixel + 0.5) * cells) / pixels;
    const near = [-2, -1, 0, 1, 2].map((step) => Math.floor(position) + step).filter((cell) => cell >= 0 && cell < cells);
    const weights = near.map((cell) => Math.exp(-0.5 * ((position - cell - 0.5) / SPREAD) ** 2));
    const total = weights.reduce((sum, weight) => sum + weight);
    return near.map((cell, at) => [cell, weights[at] / total]);
  });
}
