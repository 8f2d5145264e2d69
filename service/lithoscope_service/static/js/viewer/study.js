// What the reader opened, and the service's answers about it. Nothing here touches the page.

import { request } from "../common/api.js";
import { around, wholeOf } from "./geometry.js";
import { Pictures } from "./pictures.js";
import { checkUpload, formOf, inOrder } from "./upload.js";

/**
 * One or more files of one procedure, or a `stretch` of one video of a `whole` study.
 * `frames`, `videos` and `sightings` are the case's, each with `upload`, its file, and its summary's `words`.
 * All its answers are one model's. It fires "outdated" when it finds that the service has another.
 */
export class Study extends EventTarget {
  #pictures;

  /** The service tells a still from a video by content, so everything goes to it as a case. */
  static async open(chosen, signal) {
    const files = inOrder(chosen);
    await checkUpload(files, signal);
    return new Study(files, await request("classify/case", { body: formOf(files), signal }));
  }

  constructor(files, answer, whole = null, stretch = null) {
    super();
    Object.assign(this, { files, whole: whole ?? this, stretch, examined: new Date() });
    this.#pictures = whole ? whole.#pictures : new Pictures();
    const ofFile = (words) => (entry, index) => ({ ...entry, upload: files[Number(entry.file)], words: words[index] });
    this.frames = answer.frames.map(ofFile(answer.summary.frames));
    this.videos = whole?.videos.filter(({ upload }) => upload === files[0]) ?? answer.recordings.map(ofFile(answer.summary.recordings));
    this.sightings = answer.sightings
      .map(ofFile(answer.summary.sightings))
      .map((sighting, index) => ({ ...sighting, number: index + 1, best: this.frames[sighting.shown] }));
    this.answer = { ...answer, frames: answer.frames.map((one) => ({ ...one, file: files[Number(one.file)].name })) };
    this.isCase = this.frames.length > 1 || this.videos.length > 0;
    this.telling = this.frames[answer.shown.index];
  }

  /** The study of one video's `stretch` alone, which has a `start` and an `end` in seconds. */
  async within(file, stretch, signal) {
    const { whole } = this;
    return new Study([file], await whole.ask("classify/case", stretch, [file], { signal }), whole, stretch);
  }

  sightingOf(frame) {
    const holds = ({ upload, start, end }) => upload === frame.upload && start <= frame.time && frame.time < end;
    return this.sightings.find(({ best }) => best === frame) ?? this.sightings.find(holds);
  }

  /** What the screen and the JSON show: the shot's own result, or the case's with the shot under it. */
  answerFor({ frame, result }) {
    return this.isCase ? { ...this.answer, shown: { index: this.frames.indexOf(frame), result } } : result;
  }

  /** The lines for the operation note. A case's own were worded before any region was drawn on one of its frames. */
  noteFor(shot) {
    const [answer, ...trust] = this.answerFor(shot).summary.note;
    const { alone, statements, record } = shot.result.summary;
    const region = this.isCase && shot.roi && [`${shot.frame.words.name}.`, alone, ...statements, record].filter(Boolean).join(" ");
    return [answer, region, ...trust].filter(Boolean);
  }

  /** The answer in one of the service's other formats. */
  outputFor({ frame, body, roi }, format, identifiers, signal) {
    const options = { as: "blob", identifiers, signal };
    if (!this.isCase) return this.ask("classify", { format, roi }, [body], options);
    const inPdfAlready = format === "pdf" && !roi && this.sightings.some(({ best }) => best === frame);
    const shown = inPdfAlready ? {} : { show: this.frames.indexOf(frame), show_roi: roi };
    return this.ask("classify/case", { format, ...this.stretch, ...shown }, this.files, options);
  }

  /** A further request, for the model that gave the first answer. A box among the `parameters` is a region. */
  async ask(path, parameters, files, { identifiers, ...options }) {
    const text = (value) => (value.width ? [value.x, value.y, value.width, value.height] : value);
    const given = Object.entries({ ...parameters, model: this.answer.model.id }).filter(([, value]) => value != null);
    const query = given.map(([name, value]) => `${name}=${text(value)}`).join("&");
    try {
      return await request(`${path}?${query}`, { body: formOf(files, identifiers), ...options });
    } catch (error) {
      if (error.code === "other_model") this.whole.dispatchEvent(new Event("outdated"));
      throw error;
    }
  }

  framesOf(file) {
    return this.frames.filter((frame) => frame.upload === file && !frame.error);
  }

  async shot(frame, signal) {
    const file = frame.upload;
    const png = await this.#pictures.full(frame, this.#likelyAfter(frame), signal);
    const body = this.framesOf(file).length > 1 || frame.time != null ? png : file;
    frame.result ??= await this.ask("classify", { overlays: "none" }, [body], { signal });
    return new Shot({ study: this, frame, body, bitmap: await createImageBitmap(png), result: frame.result });
  }

  /** Pairs of a frame and a PNG of it, which may be small, for `frames` of one file. */
  thumbnails(frames, signal) {
    return frames.length ? this.#pictures.thumbnails(frames, this.#likelyAfter(frames[0]), signal) : [];
  }

  /** The same, along all of a video. A stretch takes the whole case's, and adds its own sightings' frames. */
  async overview(file, signal) {
    const own = this.stretch ? await this.thumbnails(this.sightings.map(({ best }) => best), signal) : [];
    return [...own, ...(await this.whole.thumbnails(this.whole.framesOf(file), signal))];
  }

  /** The frames of its file that the reader may open next: the nearest sightings' and components' first, then those that counted. */
  #likelyAfter({ upload, frame }) {
    const components = [this.answer, ...this.sightings].flatMap(({ mixture }) => mixture.map(({ shown }) => this.frames[shown]));
    const best = [...this.sightings.map((one) => one.best), ...components].filter((one) => one.upload === upload);
    best.sort((a, b) => Math.abs(a.frame - frame) - Math.abs(b.frame - frame));
    return [...new Set([...best, ...this.framesOf(upload).filter((one) => one.used)])];
  }
}

/** One frame, with the result for all of it or for the region `roi`. */
class Shot {
  #described = null;

  constructor({ study, frame, body, bitmap, result }) {
    Object.assign(this, { study, frame, body, bitmap, result, roi: result.roi });
    const tiles = frame.result.tiles.map((tile) => tile.box);
    this.field = tiles.length ? around(tiles) : wholeOf(bitmap); // the endoscope's field of view
  }

  async within(roi, signal) {
    const result = roi ? await this.#classify({ roi }, signal) : this.frame.result;
    return new Shot({ ...this, result });
  }

  /** Add the other types' local descriptors, which cost too much to fetch before they are wanted. */
  describeAll() {
    this.#described ??= this.#classify({ descriptors: "all", roi: this.roi }).then((result) => (this.result = result));
    this.#described.catch(() => (this.#described = null));
    return this.#described;
  }

  #classify(parameters, signal) {
    return this.study.ask("classify", { overlays: "none", ...parameters }, [this.body], { signal });
  }
}
