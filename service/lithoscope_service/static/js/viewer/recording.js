// A case's videos, one at a time: the player, its timeline, and a list of all the case's sightings.
// The list is what keeps a sighting within reach when it is too short to hit on the timeline.

import { byId, fill, h, keepInView } from "../common/dom.js";
import { sightingCard, signOf } from "./answer.js";
import { shortNames } from "./names.js";
import { Player } from "./player.js";
import { StretchForm } from "./stretch.js";
import { Timeline } from "./timeline.js";

export class Recording {
  #study = null;
  #video = null; // of the study's, the one in the player
  #player = null;
  #buttons = new Map(); // by sighting
  #open = null;
  #timeline;
  #form;
  #onSighting;
  #onComponent;

  constructor({ onSighting, onComponent, onStretch }) {
    [this.#onSighting, this.#onComponent] = [onSighting, onComponent];
    this.#timeline = new Timeline({
      onSighting: (sighting) => this.#play(sighting),
      onSeek: (time) => this.#player.seek(time),
      onStep: (direction) => this.#player.step(direction, this.#video.duration),
      onDrag: (stretch) => this.#form.set(stretch),
    });
    this.#form = new StretchForm({
      position: () => this.#player.time,
      onDraft: (draft) => this.#timeline.showDraft(draft),
      onAsk: (stretch) => onStretch(this.#video.upload, stretch),
    });
    byId("videos").onchange = ({ target }) => this.#load(this.#study.videos[target.selectedIndex].upload);
  }

  clear() {
    this.#player?.close();
    this.#study = this.#video = this.#player = this.#open = null;
    byId("recording").hidden = byId("sighting").hidden = true;
    byId("stretch").open = false;
    for (const id of ["videos", "sightings", "sighting"]) fill(byId(id));
  }

  show(study) {
    this.clear();
    if (!study.videos.length) return;
    this.#study = study;
    const several = study.videos.length > 1;
    const names = shortNames(study.videos.map(({ upload }) => upload.name));
    fill(byId("videos"), study.videos.map(({ upload }, at) => h("option", {}, `File ${study.files.indexOf(upload) + 1}: ${names[at]}`)));
    byId("videos").hidden = !several;
    this.#buttons = new Map(study.sightings.map((sighting) => [sighting, this.#button(sighting)]));
    fill(byId("sightings"), [...this.#buttons.values()].map((button) => h("li", {}, button)));
    fill(byId("sightings-note"), study.answer.summary.sightings_note);
    byId("recording").hidden = false;
    this.#load(study.videos[0].upload);
  }

  /** Give the answer of the sighting that holds the open `frame`, if one does. */
  mark(frame) {
    if (!this.#study) return;
    const open = (this.#open = this.#study.sightingOf(frame));
    this.#buttons.forEach((button, sighting) => button.setAttribute("aria-current", sighting === open));
    this.#timeline.mark(open);
    fill(byId("sighting"), open && sightingCard(open, this.#onComponent));
    byId("sighting").hidden = !open;
    if (open) keepInView(this.#buttons.get(open), byId("sightings"));
  }

  /** Stand the video at a frame, if it is one of a video. */
  goTo({ upload, time }) {
    if (time == null) return this.pause();
    this.#load(upload);
    this.#player.seek(time);
  }

  pause() {
    this.#player?.pause();
  }

  #play(sighting) {
    this.#load(sighting.upload);
    this.#player.play(sighting);
    this.#onSighting(sighting);
  }

  #load(upload) {
    if (this.#video?.upload === upload) return;
    const { videos, sightings, stretch } = this.#study;
    this.#video = videos.find((video) => video.upload === upload);
    byId("videos").selectedIndex = videos.indexOf(this.#video);
    this.#timeline.show(this.#video, sightings.filter((sighting) => sighting.upload === upload), stretch);
    this.#timeline.mark(this.#open);
    this.#form.show(this.#video.duration);
    this.#player?.close();
    this.#player = new Player(this.#study, upload, (time) => this.#timeline.showPosition(time));
    this.#timeline.showPosition(0);
  }

  #button(sighting) {
    const { status, words } = sighting;
    return h(
      "button",
      { "data-status": status, onclick: () => this.#play(sighting) },
      h("span.muted", {}, `${words.name}, ${words.span} `),
      h("strong", {}, h("span", { "aria-hidden": "true" }, `${signOf(status, words) ?? "✓"} `), words.brief),
    );
  }
}
