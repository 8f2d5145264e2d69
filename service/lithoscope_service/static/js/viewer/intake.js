// The ways in: the file dialog, dropping, pasting, and the sample phantoms.

import { request } from "../common/api.js";
import { byId, fill, h } from "../common/dom.js";
import { problemNote, warnIfDemo } from "../common/page.js";
import { picture } from "../common/pictures.js";
import { loadInto } from "../common/retry.js";

const SAMPLES = {
  WW: "Whewellite",
  WD: "Weddellite",
  UA: "Uric acid",
  STR: "Struvite",
  BRU: "Brushite",
  CYS: "Cystine",
  mixed: "Two types",
  empty: "No stone",
};

export function listenForFiles(onFiles) {
  const take = (files) => files.length && onFiles([...files]);
  byId("files").onchange = ({ target }) => {
    take(target.files);
    target.value = ""; // so that the same file can be chosen again
  };
  document.addEventListener("paste", ({ target, clipboardData }) => {
    // A spreadsheet or a document copies a picture of its text too. A copied file's text is only its name.
    const [files, text] = [[...clipboardData.files], clipboardData.getData("text/plain").trim()];
    const typing = target.closest?.("textarea, input:not([type]), input[type=password]");
    if (!typing && (!text || files.some(({ name }) => text.includes(name)))) take(files);
  });
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  document.addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.types.includes("Files") && event.target.matches?.("input")) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    take(event.dataTransfer.files);
  });
}

/** `onSample` gets the phantom's path and a name for it. */
export function offerSamples(onSample) {
  const load = async () => {
    const model = await request("model");
    // An answer brings its own model's warning, and the service may have changed its model since.
    if (byId("study").hidden) warnIfDemo(model);
    showSamples(model, onSample);
    fill(byId("no-model"));
  };
  const failed = (error) => {
    const note = problemNote("The model could not be loaded", error, () => offerSamples(onSample));
    if (note.textContent !== byId("no-model").textContent) fill(byId("no-model"), h("div", { role: "alert" }, note));
  };
  loadInto(byId("phantoms"), load, failed);
}

/** Phantoms are stones, so a model of anything else is offered none. */
function showSamples(model, onSample) {
  const item = ([key, name]) => {
    const path = `phantoms/${key}.jpg`;
    const onclick = () => onSample(path, `Rendered phantom: ${name.toLowerCase()}`);
    return h("li", {}, h("button", { onclick }, picture(path, ""), name, h("span.muted", {}, " phantom")));
  };
  const caveat = model.demo ? "" : " An answer for one says nothing about this model.";
  byId("specimen").textContent = model.stones ? "stone" : "specimen";
  byId("phantoms").hidden = !model.stones;
  fill(byId("samples-note"), model.stones && `These are rendered pictures, not real stones.${caveat}`);
  fill(byId("samples"), model.stones && Object.entries(SAMPLES).map(item));
}
