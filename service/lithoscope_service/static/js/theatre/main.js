// The theatre's screen: it starts, films a procedure, and ends with its report.

import { Problem, request } from "../common/api.js";
import { byId, fill, h } from "../common/dom.js";
import { Newest } from "../common/newest.js";
import { clearProblem, load, showProblem, warnIfDemo } from "../common/page.js";
import { answerCard, waitingCard } from "../viewer/answer.js";
import { Identifiers } from "../viewer/identifiers.js";
import { clearNote, copyNote } from "../viewer/note.js";
import { clearPrint, save } from "../viewer/saving.js";
import { announce } from "../viewer/tasks.js";
import { Connection } from "./connection.js";
import { Procedure } from "./procedure.js";
import { showRow } from "./row.js";
import { showOutline, showTrouble, showUpdate, showVideo } from "./screen.js";
import { camerasBeside, cameraSource, fileSource } from "./sources.js";

const PEDAL = [" ", "PageDown", "b", "B"]; // what pedals send. Enter works too, since the button has the focus.

const task = new Newest();
const identifiers = new Identifiers(clearNote);
let procedure = null;
let source = null;
let connection = null;
let concluded = null; // the procedure, as the viewer's note and saves take a result

/** It lets go of the camera and of the service. */
function enter(state) {
  task.cancel();
  connection?.close();
  connection = concluded = null;
  clearProblem();
  clearNote();
  clearPrint();
  for (const id of ["start", "screen", "ending"]) byId(id).hidden = id !== state;
  document.body.classList.toggle("filming", state === "screen");
}

function begin() {
  procedure = null;
  identifiers.clear();
  showRow(new Procedure());
  enter("start");
  byId("camera").focus();
}

function film(from) {
  source = from;
  enter("screen");
  const video = Object.assign(h("video", { "aria-label": "The endoscope's picture", playsinline: true }), { muted: true });
  showVideo(video);
  showTrouble("Starting…");
  byId("keep").focus();
  const fault = (error) => {
    end();
    showProblem("The video has stopped", error, () => film(from));
  };
  const work = async (signal) => {
    await from.attach(video, signal, fault);
    stayAwake(signal);
    return camerasBeside(video);
  };
  const connect = (cameras) => {
    fill(byId("devices"), cameras.map(({ deviceId, label, current }) => h("option", { value: deviceId, selected: current }, label)));
    byId("devices").hidden = cameras.length < 2;
    procedure ??= new Procedure();
    connection = new Connection(video, procedure, { update, outline: showOutline, trouble: showTrouble, fault });
    video.onended = () => {
      source = null;
      end();
      if (!procedure) showProblem("The video has ended", new Problem("No frame was looked at. It may be cut short."));
    };
  };
  task.run(work, connect, fault);
}

/** Nobody touches this computer for hours. A browser lets go of the lock whenever the tab is hidden. */
function stayAwake(signal) {
  const lock = async () => {
    const held = await navigator.wakeLock?.request().catch(() => null);
    if (signal.aborted) held?.release();
    signal.addEventListener("abort", () => held?.release());
  };
  document.addEventListener("visibilitychange", lock, { signal });
  lock();
}

function update(news) {
  warnIfDemo(news.model);
  showUpdate(news, procedure.stones.at(-1));
  if (news.stones) showRow(procedure);
}

function keep() {
  if (!connection) return;
  procedure.kept.push(connection.keep());
  showRow(procedure);
  announce("The view is kept.");
}

function end() {
  if (!procedure?.begun) return begin();
  enter("ending");
  const ended = procedure;
  byId("go-on").hidden = !source;
  byId("record").hidden = true;
  fill(byId("answer"), waitingCard("Concluding…"));
  byId("answer").focus(); // where a late press of the pedal does nothing
  showRow(ended, ended.stones);
  const failed = (error) => {
    const again = error.passing && h("button", { onclick: end }, "Try again");
    fill(byId("answer"), h("div", { role: "alert" }, waitingCard("No report could be made", [error.message, " ", again])));
  };
  task.run((signal) => ended.report("json", {}, signal), (result) => showResult(ended, result), failed);
}

function showResult(ended, result) {
  const study = {
    files: [new File([], "the procedure")],
    examined: new Date(),
    noteFor: () => result.summary.note,
    outputFor: (_, format, typed, signal) => ended.report(format, typed, signal),
  };
  concluded = { study, shot: { result } };
  identifiers.show(study);
  fill(byId("answer"), answerCard(result));
  byId("record").hidden = false;
  // A doubt that only lingered on the screen is not in the report.
  const final = ({ answer: { shown } }, at) => ({ answer: { ...result.sightings[at], shown }, summary: result.summary.sightings[at] });
  showRow(ended, ended.stones.map(final));
  announce(`${result.summary.subject}: ${result.summary.brief}.`);
}

const actions = {
  camera: () => film(cameraSource()),
  pick: () => byId("file").click(),
  keep,
  end,
  full() {
    if (document.fullscreenElement) document.exitFullscreen();
    else document.documentElement.requestFullscreen();
    byId("keep").focus();
  },
  "go-on": () => film(source),
  anew: () => confirm("Forget this procedure? Its report cannot be made later.") && begin(),
  "copy-note": () => copyNote(concluded, identifiers),
  "print-report": () => save(concluded, "print", identifiers),
  "save-pdf": () => save(concluded, "pdf", identifiers),
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
byId("full").hidden = !document.fullscreenEnabled;
byId("devices").onchange = ({ target }) => film(cameraSource(target.value));
byId("file").onchange = ({ target }) => {
  if (target.files.length) film(fileSource(target.files[0]));
  target.value = "";
};

// The pedal keeps a view wherever the focus is, and a foot that rests on it keeps only one.
function pedal(event) {
  const pressed = PEDAL.includes(event.key) || (event.key === "Enter" && event.target === byId("keep"));
  if (!pressed || byId("screen").hidden || event.target.closest("dialog") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (event.type === "keydown" && !event.repeat) keep();
}
document.addEventListener("keydown", pedal);
document.addEventListener("keyup", pedal);
window.addEventListener("beforeunload", (event) => procedure?.begun && event.preventDefault());

begin();
load("The model could not be read", async () => warnIfDemo(await request("model")));
