// Where the video comes from. A source's `attach(video, signal, onFault)` shows it until `signal` aborts.
// It returns once there is a picture, and a fault after that goes to `onFault`.

import { Problem } from "../common/api.js";
import { clock } from "../viewer/clock.js";

const CAMERA_FAULTS = new Map([
  ["NotAllowedError", "The browser may not use cameras. Allow it in this site's settings."],
  ["NotFoundError", "No camera or capture card was found. Connect one, or play a video."],
  ["OverconstrainedError", "That camera is no longer there."],
]);

/** When it is attached again, it goes on from where it was left. */
export function fileSource(file) {
  let currentTime = 0;
  return {
    async attach(video, signal, onFault) {
      const src = URL.createObjectURL(file);
      Object.assign(video, { src, currentTime });
      video.play().catch(() => {}); // the cause is in its `error`
      signal.addEventListener("abort", () => {
        currentTime = video.currentTime;
        video.onerror = null;
        video.removeAttribute("src");
        video.load();
        URL.revokeObjectURL(src);
      });
      await new Promise((resolve) => (video.onloadeddata = video.onerror = resolve));
      if (video.error || !video.videoWidth) throw new Problem("The browser cannot play this file. The viewer reads more formats.");
      video.onerror = () =>
        onFault(new Problem(`The video is damaged, and plays no further than ${clock(video.currentTime)}. The viewer reads as much as it can.`));
    },
  };
}

/** Without `deviceId`, the browser's default. */
export function cameraSource(deviceId) {
  return {
    async attach(video, signal, onFault) {
      if (!navigator.mediaDevices) throw new Problem("A browser offers cameras only over HTTPS or on localhost.");
      const wish = { width: { ideal: 1920 }, height: { ideal: 1080 }, deviceId: deviceId && { exact: deviceId } };
      const media = await navigator.mediaDevices.getUserMedia({ video: wish }).catch((error) => {
        const unknown = "The camera could not be started. Another program may be using it.";
        throw new Problem(CAMERA_FAULTS.get(error.name) ?? unknown, { passing: true });
      });
      const [track] = media.getVideoTracks();
      if (signal.aborted) return track.stop();
      signal.addEventListener("abort", () => track.stop());
      track.onended = () => onFault(new Problem("The camera was disconnected.", { passing: true }));
      video.srcObject = media;
      await video.play().catch(() => {});
    },
  };
}

/** The devices, and which of them `video` shows. Their names are known only once one has been allowed. */
export async function camerasBeside(video) {
  const current = video.srcObject?.getVideoTracks()[0].getSettings().deviceId;
  const devices = video.srcObject ? await navigator.mediaDevices.enumerateDevices() : [];
  return devices
    .filter((device) => device.kind === "videoinput")
    .map(({ deviceId, label }) => ({ deviceId, label, current: deviceId === current }));
}
