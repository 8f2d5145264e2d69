// A video's length as a bar, with its sightings, the playing position and the stretch.
// A click opens the sighting under it or moves the position, and a drag marks a stretch. Enter opens the one at the position.

import { byId, fill, h } from "../common/dom.js";
import { signOf } from "./answer.js";
import { clock } from "./clock.js";
import { clamp } from "./geometry.js";

const LEAST_DRAG = 8; // screen pixels; less is a click
const MOST_TICKS = 6; // as many labels as a phone has room for
const REACH = 10; // screen pixels beside a sighting that still open it, since a short one is only a line

export class Timeline {
  #bar = byId("timeline");
  #layers = Object.fromEntries(["stretch", "sightings", "marked", "position"].map((name) => [name, h(`div.layer.${name}`)]));
  #marks = new Map();
  #duration = 0;
  #position = 0;
  #press = null; // { pointerId, x, dragged }

  /** `onStep(1 or -1)` asks for the next or the previous moment. */
  constructor({ onSighting, onSeek, onStep, onDrag }) {
    const bar = this.#bar;
    bar.append(...Object.values(this.#layers));
    bar.onpointerdown = ({ pointerId, clientX, button, isPrimary }) => {
      if (button !== 0 || !isPrimary) return;
      bar.setPointerCapture(pointerId);
      this.#press = { pointerId, x: clientX, dragged: false };
    };
    bar.onpointermove = ({ pointerId, clientX }) => {
      const press = this.#press;
      if (press?.pointerId !== pointerId) return;
      press.dragged ||= Math.abs(clientX - press.x) >= LEAST_DRAG;
      if (!press.dragged) return;
      const [from, to] = [this.#timeAt(press.x), this.#timeAt(clientX)];
      onDrag({ start: Math.min(from, to), end: Math.max(from, to) });
      onSeek(to);
    };
    bar.onpointerup = ({ pointerId, clientX }) => {
      if (this.#press?.pointerId !== pointerId || this.#press.dragged) return;
      const sighting = this.#sightingNear(clientX);
      if (sighting) onSighting(sighting);
      else onSeek(this.#timeAt(clientX));
    };
    bar.onlostpointercapture = () => (this.#press = null);
    bar.onkeydown = (event) => {
      const here = event.key === "Enter" && this.#sightingAt(this.#position);
      if (here) return onSighting(here);
      const step = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
      const leap = { PageUp: 0.1, PageDown: -0.1, End: 1, Home: -1 }[event.key];
      if (!(step || leap) || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      if (step) onStep(step);
      else onSeek(clamp(this.#position + leap * this.#duration, 0, this.#duration));
    };
  }

  /** `stretch` is the part that the answer is about, or null for all of it. */
  show({ duration, words: { ticks } }, sightings, stretch) {
    this.#duration = duration;
    this.#bar.setAttribute("aria-valuemax", duration);
    const labelled = ticks.filter(({ value }, at) => at % Math.ceil(ticks.length / MOST_TICKS) === 0 && value < 0.9 * duration);
    fill(byId("ticks"), labelled.map(({ value, text }) => h("span", { style: { left: `${(100 * value) / duration}%` } }, text)));
    const mark = (sighting) => {
      const { number, status, words } = sighting;
      return this.#lay(h("span", { "data-status": status, title: words.line }, h("b", {}, number, signOf(status, words))), sighting);
    };
    this.#marks = new Map(sightings.map((sighting) => [sighting, mark(sighting)]));
    fill(this.#layers.sightings, [...this.#marks.values()]);
    fill(this.#layers.stretch, stretch && this.#lay(h("span"), stretch));
  }

  mark(open) {
    this.#marks.forEach((mark, sighting) => mark.classList.toggle("open", sighting === open));
  }

  /** The stretch that the reader is marking, or null. */
  showDraft(draft) {
    fill(this.#layers.marked, draft && this.#lay(h("span"), draft));
  }

  showPosition(time) {
    this.#position = time;
    fill(this.#layers.position, this.#lay(h("span"), { start: time, end: time }));
    const inside = this.#sightingAt(time);
    const text = `${clock(time)} of ${clock(this.#duration)}${inside ? `, in ${inside.words.name.toLowerCase()}` : ""}`;
    fill(byId("position"), text);
    this.#bar.setAttribute("aria-valuenow", Math.min(time, this.#duration).toFixed(1));
    this.#bar.setAttribute("aria-valuetext", text);
  }

  #lay(element, { start, end }) {
    const [left, right] = [start, end].map((time) => 100 * clamp(time / this.#duration, 0, 1));
    Object.assign(element.style, { left: `${left}%`, width: `${right - left}%` });
    return element;
  }

  #timeAt(x) {
    const { left, width } = this.#bar.getBoundingClientRect();
    return this.#duration * clamp((x - left) / width, 0, 1);
  }

  #sightingAt(time) {
    return [...this.#marks.keys()].findLast(({ start, end }) => start <= time + 0.001 && time <= end); // a player rounds
  }

  #sightingNear(x) {
    const time = this.#timeAt(x);
    const pixelsTo = ({ start, end }) => (Math.max(start - time, time - end, 0) / this.#duration) * this.#bar.clientWidth;
    return [...this.#marks.keys()].filter((one) => pixelsTo(one) <= REACH).sort((a, b) => pixelsTo(a) - pixelsTo(b))[0];
  }
}
