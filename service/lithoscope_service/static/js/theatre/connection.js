// Sends a video to WS /theatre, and connects again by itself. A few frames a second are classified, and a
// thumbnail of every frame moves the outline. Neither kind is sent while the last of its kind is unanswered.

import { address, NoKey, Problem } from "../common/api.js";
import { currentKey, replaceKey } from "../common/key.js";

const SIDE = 720; // the most pixels on a frame's shorter side; the model looks at fewer
const THUMBNAIL = 180;
const RATE = 5; // frames a second that the service takes as samples
const QUALITY = 0.95; // texture is evidence
const STALE = 3000; // milliseconds: an answer for a frame this old is not about what the reader sees
const DEAD = 15_000; // a network that fails may never close the socket
const AGAIN = 1000;
const CHECK_EVERY = 250;
const [REFUSED_KEY, BUSY] = [1008, 1013];

/** `on` has update(update), outline(polygons), trouble(title, advice) for what may pass, and fault(problem) for what will not. */
export class Connection {
  #video;
  #procedure;
  #on;
  #socket = null;
  #canvases = new Map([SIDE, THUMBNAIL].map((side) => [side, new OffscreenCanvas(1, 1)]));
  #kept = []; // frames that must reach the service, unlike the others
  #sent = null; // the frame that is not yet answered
  #fresh = true; // whether the video has moved on since a frame was taken
  #slot = -1; // the last frame's time, in whole samples
  #tracking = false; // whether a thumbnail is not yet answered
  #untracked = false; // whether the video has moved on since that was taken
  #movedAt = performance.now();
  #answeredAt = performance.now(); // when the frame behind the last update was taken
  #lost = null; // why, while there is no socket
  #checking = setInterval(() => this.#check(), CHECK_EVERY);
  #retrying;
  #closed = false;

  constructor(video, procedure, on) {
    [this.#video, this.#procedure, this.#on] = [video, procedure, on];
    const moved = () => {
      if (this.#closed) return;
      [this.#fresh, this.#untracked, this.#movedAt] = [true, true, performance.now()];
      video.requestVideoFrameCallback(moved);
      this.#track();
      this.#send();
    };
    video.requestVideoFrameCallback(moved);
    this.#connect();
  }

  /** Take the present view, even while the service is away. */
  keep() {
    const frame = this.#take(true);
    this.#kept.push(frame);
    this.#send();
    return frame;
  }

  close() {
    this.#closed = true;
    clearInterval(this.#checking);
    clearTimeout(this.#retrying);
    this.#disconnect();
  }

  #connect() {
    const [url, key] = [address("theatre"), currentKey()];
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url));
    socket.onopen = () => {
      if (key) socket.send(JSON.stringify({ key }));
      socket.send(JSON.stringify(this.#procedure.resumption));
      this.#send();
    };
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = async ({ code }) => {
      this.#disconnect();
      if (code === REFUSED_KEY && !(await replaceKey(key))) return this.#on.fault(new NoKey());
      this.#retry(code === BUSY ? "The service is busy" : "No connection");
    };
  }

  #disconnect() {
    if (this.#socket) this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket?.close();
    [this.#socket, this.#sent, this.#tracking] = [null, null, false];
  }

  #retry(why) {
    if (this.#closed) return;
    this.#lost = why;
    this.#retrying = setTimeout(() => this.#connect(), AGAIN);
  }

  #check() {
    const now = performance.now();
    if (this.#sent && now - this.#sent.sentAt > DEAD) {
      this.#disconnect();
      this.#retry("No connection");
    }
    if (now - this.#answeredAt <= STALE) return;
    if (this.#lost) this.#on.trouble(this.#lost, "Trying again. What has been seen so far is kept.");
    else if (now - this.#movedAt > STALE) this.#on.trouble("The video is not moving", "Its signal may be lost.");
    else this.#on.trouble("No answer yet", "Waiting for the service.");
  }

  #jpeg(shorter) {
    const { videoWidth, videoHeight } = this.#video;
    const scale = Math.min(1, shorter / Math.min(videoWidth, videoHeight));
    const [width, height] = [videoWidth, videoHeight].map((side) => Math.round(scale * side));
    const canvas = Object.assign(this.#canvases.get(shorter), { width, height });
    const context = canvas.getContext("2d", { alpha: false });
    context.imageSmoothingQuality = shorter === SIDE ? "high" : "low";
    context.drawImage(this.#video, 0, 0, width, height);
    return canvas.convertToBlob({ type: "image/jpeg", quality: QUALITY });
  }

  #take(keep) {
    const time = this.#procedure.now();
    [this.#fresh, this.#slot] = [false, Math.floor(RATE * time)];
    return { time, takenAt: performance.now(), keep, jpeg: this.#jpeg(SIDE) };
  }

  async #track() {
    const socket = this.#socket;
    if (this.#tracking || !this.#untracked || socket?.readyState !== WebSocket.OPEN || !this.#video.videoWidth) return;
    [this.#tracking, this.#untracked] = [true, false];
    const jpeg = await this.#jpeg(THUMBNAIL).catch(() => null);
    if (socket !== this.#socket) return;
    this.#tracking = Boolean(jpeg);
    if (!jpeg) return;
    socket.send(JSON.stringify({ track: true }));
    socket.send(jpeg);
  }

  async #send() {
    const socket = this.#socket;
    if (this.#sent || socket?.readyState !== WebSocket.OPEN) return;
    const due = this.#fresh && this.#video.videoWidth && Math.floor(RATE * this.#procedure.now()) > this.#slot;
    const frame = this.#kept[0] ?? (due && this.#take(false));
    if (!frame) return;
    this.#sent = Object.assign(frame, { sentAt: performance.now() });
    const jpeg = await frame.jpeg.catch(() => null);
    if (socket !== this.#socket) return;
    if (!jpeg) return this.#on.fault(new Problem("The browser could not take a picture from the video.", { passing: true }));
    socket.send(JSON.stringify({ time: frame.time, keep: frame.keep }));
    socket.send(jpeg);
  }

  #receive(update) {
    if (update.error) return this.#on.fault(new Problem(update.error.message));
    if (update.tracked) {
      this.#tracking = false;
      this.#track();
      if (performance.now() - this.#answeredAt <= STALE) this.#on.outline(update.tracked);
      return;
    }
    const frame = this.#sent;
    if (frame.keep) this.#kept.shift();
    [this.#sent, this.#lost, this.#answeredAt] = [null, null, frame.takenAt];
    this.#send();
    this.#procedure.add(update, frame);
    if (performance.now() - frame.takenAt <= STALE) this.#on.update(update);
  }
}
