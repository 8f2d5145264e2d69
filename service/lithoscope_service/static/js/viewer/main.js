// The viewer: ties the ways in to the answer, the frame and the evidence.

import { request } from "../common/api.js";
import { byId, fill } from "../common/dom.js";
import { clearProblem, warnIfDemo } from "../common/page.js";
import { answerCard } from "./answer.js";
import { EvidencePanel } from "./evidence.js";
import { Identifiers } from "./identifiers.js";
import { listenForFiles, offerSamples } from "./intake.js";
import { nameInALine, sourceName } from "./names.js";
import { clearNote, copyNote } from "./note.js";
import { Recording } from "./recording.js";
import { clearPrint, isSaving, save, saveJson } from "./saving.js";
import { Stage } from "./stage.js";
import { Strip } from "./strip.js";
import { Study } from "./study.js";
import { announce, cancelTask, runTask } from "./tasks.js";
import { Visits } from "./visit.js";

let mode = "start"; // or "waiting" or "study"
let shown = null; // { study, shot }, while a result is on the page
let whole = null; // what was last shown of the whole case, to go back to from a stretch

const stage = new Stage({ onRegion: classifyRegion, onChoose: (id) => evidence.choose(id) });
const evidence = new EvidencePanel((entries, chosen) => stage.highlight(entries, chosen));
const strip = new Strip((frame) => {
  recording.goTo(frame);
  openFrame(frame);
});
const recording = new Recording({ onSighting: ({ best }) => openFrame(best), onComponent: openComponent, onStretch: examineStretch });
const identifiers = new Identifiers(clearNote);

/** Leaving a result removes it at once: it must never stand beside another picture, nor its patient's name. */
function enter(next, { samePatient = false } = {}) {
  shown = whole = null;
  cancelTask();
  clearProblem();
  clearPrint();
  clearNote();
  strip.clear();
  recording.clear();
  if (samePatient) identifiers.show(null);
  else identifiers.clear();
  byId("outdated").hidden = true;
  fill(byId("subject"));
  reveal(next);
}

function reveal(next) {
  mode = next;
  for (const id of ["start", "study"]) byId(id).hidden = id !== mode;
  byId("toolbar").hidden = mode === "start";
}

function examine(getFiles, options) {
  runTask({
    doing: "Examining…",
    failure: "This could not be classified",
    before: () => enter("waiting", options),
    async work(signal) {
      const study = await Study.open(await getFiles(), signal);
      return { study, shot: await study.shot(study.telling, signal) };
    },
    then(opened) {
      reveal("study");
      opened.study.addEventListener("outdated", () => shown?.study.whole === opened.study && (byId("outdated").hidden = false));
      showStudy(opened);
    },
    undo: () => reveal("start"),
  });
}

function examineStretch(file, stretch) {
  const { study: before, shot } = shown;
  strip.mark(shot.frame); // this cancels the opening of another
  recording.pause();
  runTask({
    doing: "Examining the stretch…",
    failure: "The stretch could not be classified",
    async work(signal) {
      const study = await before.within(file, stretch, signal);
      return { study, shot: await study.shot(study.telling, signal) };
    },
    then: showStudy,
  });
}

function openSample(path, name) {
  examine(async () => [new File([await request(path, { as: "blob" })], name, { type: "image/jpeg" })]);
}

/** `label` is the type whose evidence comes first, if not the leader's. */
function changeShot(doing, failure, getShot, label) {
  const { study, shot: before } = shown;
  runTask({
    doing,
    failure,
    work: async (signal) => ({ study, shot: await getShot(signal), label }),
    then: show,
    undo: () => strip.mark(before.frame),
  });
}

function openFrame(frame, label) {
  const { study } = shown;
  changeShot("Opening the frame…", "The frame could not be opened", (signal) => study.shot(frame, signal), label);
}

/** One type of a mixed stone, on the frame that shows it best. */
function openComponent({ label, shown: position }) {
  const { study } = shown;
  recording.goTo(study.frames[position]);
  openFrame(study.frames[position], label);
}

function classifyRegion(roi) {
  const { shot } = shown;
  strip.mark(shot.frame); // this cancels the opening of another
  changeShot("Examining the region…", "The region could not be classified", (signal) => shot.within(roi, signal));
}

function showStudy({ study, shot }) {
  byId("scope").hidden = !study.stretch;
  fill(byId("scope-text"), study.answer.summary.stretch);
  strip.show(study);
  recording.show(study);
  recording.goTo(shot.frame);
  identifiers.show(study);
  show({ study, shot });
  byId("answer").focus();
}

function show({ study, shot, label }) {
  const answer = study.answerFor(shot);
  shown = { study, shot };
  if (!study.stretch) whole = shown;
  clearNote();
  warnIfDemo(answer.model);
  fill(byId("subject"), nameInALine(sourceName(study)));
  fill(byId("answer"), answerCard(answer, openComponent));
  strip.mark(shot.frame);
  recording.mark(shot.frame);
  stage.show(shot);
  evidence.show(shot, study.isCase, label);
  if (label) byId("evidence").querySelector("input:checked")?.focus(); // the button that was pressed is gone
  const sighting = study.sightingOf(shot.frame);
  const parts = [`${answer.summary.subject}: ${answer.summary.brief}.`, sighting && `${sighting.words.line}.`, study.isCase && shot.result.summary.alone];
  announce(parts.filter(Boolean).join(" "));
}

const actions = {
  home() {
    enter("start");
    offerSamples(openSample); // the model may have changed
    byId("start").querySelector("button").focus();
  },
  pick: () => byId("files").click(),
  cancel() {
    if (!shown) return actions.home();
    cancelTask();
    strip.mark(shown.shot.frame);
    byId("answer").focus();
  },
  again() {
    const { files } = shown.study.whole;
    examine(() => files, { samePatient: true });
  },
  whole() {
    cancelTask();
    clearProblem();
    showStudy(whole);
  },
  note: () => copyNote(shown, identifiers),
  json: () => saveJson(shown),
  print: () => save(shown, "print", identifiers),
};

for (const button of document.querySelectorAll("[data-action]")) button.onclick = actions[button.dataset.action];
for (const button of document.querySelectorAll("[data-save]")) button.onclick = () => save(shown, button.dataset.save, identifiers);
const menu = byId("save");
document.addEventListener("click", ({ target }) => {
  if (!menu.open || target.closest("#save summary")) return;
  if (menu.contains(document.activeElement)) menu.querySelector("summary").focus();
  menu.open = false;
});
menu.addEventListener("keydown", ({ key }) => key === "Escape" && menu.click());
document.addEventListener("keydown", (event) => {
  if (!shown || event.key !== "p" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  actions.print();
});
listenForFiles((files) => examine(() => files));
offerSamples(openSample);
new Visits({
  holdsWork: () => mode !== "start" || isSaving(),
  hidden: () => recording.pause(),
});
