// Follows the end of the conversation until the user scrolls away, and pages back as they near its start.
import { act } from "./actions.js";
import { request } from "./socket.js";

const NEAR = 40;
/** A conversation that has grown past this while its end was followed is drawn afresh, as a window. */
const MAX_ITEMS = 600;

const byId = (id) => document.getElementById(id);
const distance = (element) => element.scrollHeight - element.scrollTop - element.clientHeight;
let following = true;
let shown, lastTop, frame, trimming;

export function follow() {
  following = true;
  if (byId("later")) act(byId("later"));
  settleSoon();
}

/** Run `change`, and keep in view what was in view. */
export function holdingPlace(change) {
  const anchor = !following && byId("earlier")?.nextElementSibling;
  const before = anchor && anchor.getBoundingClientRect().top;
  change();
  if (anchor?.isConnected) byId("view").scrollTop += anchor.getBoundingClientRect().top - before;
  settleSoon();
}

function settleSoon() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    for (const tail of document.querySelectorAll("[data-tail]")) if (!tail.isHeld) tail.scrollTop = tail.scrollHeight;
    const page = document.querySelector(".page");
    const subject = page?.querySelector("[data-top]") ?? page?.firstElementChild;
    if (page && page.subject !== subject) Object.assign(page, { subject, scrollTop: 0 });
    settle(byId("view"), document.querySelector(".feed"));
  });
}

function settle(view, feed) {
  if (!view) return;
  if (feed !== shown) {
    [shown, following] = [feed, true];
    if (!feed) view.scrollTop = 0;
    resizes.disconnect();
    resizes.observe(view);
  }
  if (feed?.dataset.hit) reveal(feed);
  if (feed && following) view.scrollTop = view.scrollHeight;
  lastTop = view.scrollTop;
  byId("follow").hidden = !feed || following;
  if (following && feed?.childElementCount > MAX_ITEMS && !trimming) {
    trimming = request("conversation.latest").catch(() => {}).finally(() => (trimming = null));
  }
}

function reveal(feed) {
  const item = byId(feed.dataset.hit);
  delete feed.dataset.hit;
  following = false;
  (item?.matches(".call") ? item.firstElementChild : item)?.toggleAttribute("open", true);
  item?.classList.add("found");
  item?.scrollIntoView({ block: "center" });
}

const resizes = new ResizeObserver(settleSoon);

function onScroll({ target }) {
  if (target.matches?.("[data-tail]")) target.isHeld = distance(target) > NEAR;
  if (target.id !== "view" || !shown?.isConnected) return;
  if (distance(target) <= NEAR) following = !byId("later");
  else if (target.scrollTop < lastTop) following = false;
  lastTop = target.scrollTop;
  byId("follow").hidden = following;
  const earlier = byId("earlier");
  if (earlier && !following && target.scrollTop < 400 && !earlier.ariaBusy) act(earlier);
}

addEventListener("scroll", onScroll, true);
addEventListener("click", ({ target }) => {
  if (target.closest("#follow, #later")) follow();
  else if (target.closest("#earlier")) following = false;
  // What the user opens should not be scrolled away from under them.
  else if (target.closest(".feed summary")) requestAnimationFrame(() => (following &&= distance(byId("view")) <= NEAR));
});
