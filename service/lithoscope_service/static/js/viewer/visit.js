// A visit to another page while the viewer holds a result. Leaving this document would lose the result,
// and a patient's picture may not be stored, so the other page is shown in a frame that fills the window.
// This document owns the address and the history: the frame never adds to them.

import { address, Problem } from "../common/api.js";
import { h } from "../common/dom.js";
import { showProblem } from "../common/page.js";

const HOME = address("");
const PAGES = [...document.querySelectorAll("nav [data-page]")].map((link) => link.pathname);
const PAPER = "180mm"; // the printed width of A4 or Letter
const UNREACHED =
  "Check that the service is running. If it is, a proxy may forbid frames: open the link in a new tab.";

const isHome = ({ pathname }) => pathname === HOME.pathname;
const isPage = ({ origin, pathname }) =>
  origin === HOME.origin &&
  PAGES.some((page) => pathname === page || (pathname.startsWith(`${page}/`) && !pathname.endsWith(".png")));
const withoutHash = ({ href }) => href.split("#")[0];

/** The link that a click would follow in this tab, if any. */
function followed(event) {
  const link = event.target.closest?.("a[href]");
  const elsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || link?.target;
  return link && !elsewhere && !event.defaultPrevented && !link.hasAttribute("download") ? link : null;
}

export class Visits {
  #frame = null;
  #title = document.title;
  #focused = null;
  #problem = null;
  #viewer;

  /** `viewer` has holdsWork(), and is told when it is hidden(). */
  constructor(viewer) {
    this.#viewer = viewer;
    const icon = document.querySelector("link[rel=icon]");
    icon.setAttribute("href", icon.href); // or it would move with the address
    window.addEventListener("click", (event) => {
      const link = followed(event);
      if (!link || !isPage(link) || !viewer.holdsWork() || (isHome(link) && link.hash)) return;
      event.preventDefault();
      if (!isHome(link)) this.#go(link.href);
    });
    window.addEventListener("popstate", () => this.#showAddress());
    window.addEventListener("beforeprint", () => this.#unroll());
    window.addEventListener("afterprint", () => this.#frame?.removeAttribute("style"));
  }

  #go(href) {
    if (href !== location.href) history.pushState(null, "", href);
    this.#showAddress();
  }

  #showAddress() {
    if (isHome(location)) return this.#close();
    const inside = this.#frame?.contentDocument?.location;
    if (inside && location.hash && withoutHash(inside) === withoutHash(location)) inside.replace(location.href);
    else this.#open(location.href);
  }

  #open(href) {
    this.#problem?.remove();
    if (!this.#frame) {
      this.#focused = document.activeElement;
      this.#viewer.hidden();
    }
    this.#frame?.remove();
    const frame = h("iframe.loading", { id: "visit", src: href, title: "Another page of Lithoscope" });
    const fail = () => this.#frame === frame && this.#fail(href);
    frame.addEventListener("load", () => (frame.contentDocument?.body?.dataset.page ? this.#adopt(frame) : fail()));
    // Firefox raises no event for a frame that cannot be reached.
    fetch(href, { method: "HEAD", headers: { Accept: "text/html" } }).catch(fail);
    document.body.append((this.#frame = frame));
  }

  #adopt(frame) {
    const page = frame.contentDocument;
    const copyTitle = () => this.#frame === frame && (document.title = frame.title = page.title);
    copyTitle();
    new MutationObserver(copyTitle).observe(page.querySelector("title"), { childList: true });
    frame.contentWindow.addEventListener("click", (event) => {
      const link = followed(event);
      if (!link) return;
      if (!isPage(link)) return link.setAttribute("target", "_blank");
      event.preventDefault();
      this.#go(link.href);
    });
    frame.contentWindow.addEventListener("keydown", (event) => {
      if (event.key !== "p" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      frame.contentWindow.print(); // by itself, it breaks into pages between lines
    });
    frame.classList.remove("loading");
    frame.contentWindow.focus();
  }

  #fail(href) {
    history.replaceState(null, "", HOME);
    this.#close();
    const error = new Problem(UNREACHED, { passing: true });
    this.#problem = showProblem("The page could not be opened", error, () => this.#go(href));
  }

  #close() {
    if (!this.#frame) return;
    this.#frame.remove();
    this.#frame = null;
    document.title = this.#title;
    this.#focused?.focus({ preventScroll: true });
  }

  /** The browser's menu prints this document, and would cut the frame off at its height. */
  #unroll() {
    const page = this.#frame?.contentDocument;
    if (!page) return;
    this.#frame.style.width = PAPER;
    this.#frame.style.height = `${page.documentElement.scrollHeight}px`;
  }
}
