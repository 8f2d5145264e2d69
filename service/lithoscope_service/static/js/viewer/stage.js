// The large frame, with its heatmap, boxes and drawn region.

import { byId, fill, h, place } from "../common/dom.js";
import { cutOut } from "./canvases.js";
import { around, wholeOf } from "./geometry.js";
import { heatmapCanvas, outlineCanvas, ramp } from "./heatmap.js";
import { evidenceMarks, outlineMarks, regionMark } from "./marks.js";
import { RegionTool } from "./region.js";

const LONGEST = 2048; // canvas pixels; a larger picture is shrunk for the screen only

/** Size a pane to the part of the picture that it shows, so that percentages land on pixels. */
const fitPane = (pane, view) => pane.style.setProperty("--ratio", view.width / view.height);

export class Stage {
  #layers = Object.fromEntries(["frame", "heat", "marks", "drawn"].map((name) => [name, h(`div.layer.${name}`)]));
  #pane = h("div.pane", {}, Object.values(this.#layers));
  #region;
  #shot;
  #choice;
  #view; // the part of the picture that is shown

  constructor({ onRegion, onChoose }) {
    byId("stage").append(this.#pane);
    this.#region = new RegionTool(this.#pane, onRegion);
    byId("clear-region").onclick = () => onRegion(null);
    byId("fade").oninput = byId("heat").onchange = byId("boxes").onchange = () => this.#applyControls();
    byId("uncropped").onchange = () => this.#draw();
    this.#layers.marks.onpointerdown = (event) => {
      const id = event.target.closest(".mark")?.dataset.id;
      if (!id) return;
      event.stopPropagation();
      onChoose(id);
    };
  }

  show(shot) {
    if (shot.frame !== this.#shot?.frame) this.#region.reset(); // a reply about this frame leaves a new box alone
    [this.#shot, this.#choice] = [shot, null];
    const cleared = !shot.roi && document.activeElement === byId("clear-region");
    byId("clear-region").hidden = !shot.roi;
    if (cleared) byId("draw-region").focus();
    this.#draw();
  }

  /** `entries` are one type's prototypes, and `chosen` the one whose heatmap is shown. */
  highlight(entries, chosen) {
    this.#choice = { entries, chosen };
    this.#drawEvidence();
  }

  #draw() {
    const { bitmap, field, roi, result } = this.#shot;
    // The crop never cuts off a region that was drawn on the whole picture.
    const view = byId("uncropped").checked ? wholeOf(bitmap) : around([field, roi, this.#region.draft].filter(Boolean));
    this.#view = view;
    this.#region.show(view, roi);
    fitPane(this.#pane, view);
    const longest = Math.min(LONGEST, Math.max(view.width, view.height));
    fill(this.#layers.frame, cutOut(bitmap, view, longest, "The frame"));
    fill(this.#layers.drawn, regionMark(result, view));
    this.#drawEvidence();
  }

  #drawEvidence() {
    const [{ result, bitmap }, view] = [this.#shot, this.#view];
    const { entries = [], chosen } = this.#choice ?? {};
    const { scale, scale_start: start } = result.summary;
    fill(this.#layers.heat, chosen && place(heatmapCanvas(chosen.heatmap, result, bitmap), chosen.heatmap.box, view));
    fill(byId("scale"), chosen && [`similarity ${start.text}`, ramp(), scale.text]);
    byId("fade").disabled = byId("heat").disabled = !chosen;
    fill(this.#layers.marks, outlineCanvas(result, view), outlineMarks(result, view), evidenceMarks(entries, view, chosen));
    this.#applyControls();
  }

  #applyControls() {
    this.#layers.heat.style.opacity = byId("heat").checked ? byId("fade").value / 100 : 0;
    this.#layers.marks.hidden = !byId("boxes").checked;
  }
}
