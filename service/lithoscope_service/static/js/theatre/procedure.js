// All that is known of a procedure. It lives in this tab alone: the service keeps none of it.

import { request } from "../common/api.js";
import { formOf } from "../viewer/upload.js";

const UNDECIDED = 15; // seconds for which a frame may still turn out to be a stone's best
const MOST_PICTURED = 100; // stones; a report has pictures of far fewer
const TICK = 0.001;

export class Procedure {
  stones = [];
  stills = new Map(); // by frame, each with its `jpeg`
  kept = []; // the frames that the reader kept
  #observations = [];
  #since = 0;
  #model = null;
  #text = [];
  #began = performance.now();
  #time = -TICK;

  /** Seconds from its start, and never the same twice. */
  now() {
    return (this.#time = Math.max(this.#time + TICK, (performance.now() - this.#began) / 1000));
  }

  get begun() {
    return this.#observations.length > 0 || this.kept.length > 0;
  }

  /** What a new connection needs to go on with the last stone. */
  get resumption() {
    return { model: this.#model, earlier: this.#observations.slice(this.#since) };
  }

  add({ model, image, since, observations, still, stones, text }, frame) {
    [this.#model, this.#since, this.#text] = [model.id, since, text ?? this.#text];
    for (const observation of observations) this.#observations[observation.frame] = observation;
    if (still) this.stills.set(still.frame, { ...frame, ...still, image });
    if (!stones) return;
    const settled = this.stones.filter(({ first }) => first < since).map((stone) => ({ ...stone, in_view: false, progress: 1 }));
    this.stones = [...settled, ...stones];
    const shown = new Set(this.stones.flatMap(({ pictures }) => pictures));
    for (const [number, { time, keep }] of this.stills) {
      if (!keep && !shown.has(number) && frame.time - time > UNDECIDED) this.stills.delete(number);
    }
  }

  /** Its case as JSON, or as a PDF. */
  async report(format, identifiers = {}, signal) {
    const stones = this.stones.map((stone) => ({ first: stone.first, last: stone.last, shown: this.#shown(stone) }));
    const longest = this.stones.toSorted(({ answer: a }, { answer: b }) => b.end - b.start - (a.end - a.start));
    const frames = new Set(longest.slice(0, MOST_PICTURED).flatMap((stone) => [this.#shown(stone), ...stone.answer.mixture.map(({ shown }) => shown)]));
    const stills = [...frames].map((frame) => this.stills.get(frame)).filter(Boolean);
    const record = { observations: this.#observations, stones, stills: stills.map(({ frame, text }) => ({ frame, text })), text: this.#text };
    const files = [new Blob([JSON.stringify(record)]), ...(await Promise.all(stills.map(({ jpeg }) => jpeg)))];
    const query = new URLSearchParams({ format, ...(this.#model && { model: this.#model }) });
    return request(`theatre/report?${query}`, { body: formOf(files, identifiers), as: format === "json" ? "json" : "blob", signal });
  }

  /** The last view that was kept of a stone and leans as the stone does, or else its best frame. */
  #shown({ answer }) {
    const fits = ({ keep, frame, reference }) => keep && answer.frames.includes(frame) && reference?.label === answer.classes[0]?.label;
    return [...this.stills.values()].findLast(fits)?.frame ?? answer.shown;
  }
}
