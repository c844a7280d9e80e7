// The tab's title, notifications of waiting decisions, and countdowns.
import { announce } from "./ops.js";

const notified = new Map();
const canNotify = () => globalThis.Notification?.permission === "granted";

export function syncAttention() {
  const waiting = new Map([...document.querySelectorAll("[data-waiting]")].map((link) => [link.dataset.waiting, link]));
  const [first] = waiting.values();
  const title = document.querySelector("[data-title]")?.textContent;
  document.title = [first && `(${waiting.size}) ${first.dataset.heading}`, title, "dsh"].filter(Boolean).join(" · ");
  for (const [id, link] of waiting) if (!notified.has(id)) notified.set(id, tell(id, link));
  for (const [id, notification] of notified) if (!waiting.has(id)) notification?.close(), notified.set(id, null);
  countDown();
}

function tell(id, link) {
  announce(`${link.dataset.heading}: ${link.textContent} (Alt+A)`);
  if (!canNotify() || (document.hasFocus() && link.pathname === location.pathname)) return null;
  try {
    const notification = new Notification(`dsh: ${link.dataset.heading}`, { body: link.textContent, tag: id });
    notification.onclick = () => (focus(), document.querySelector(`[data-waiting="${id}"]`)?.click());
    return notification;
  } catch {
    return null; // Phones notify only through a service worker.
  }
}

function countDown() {
  for (const element of document.querySelectorAll("[data-until]")) {
    const seconds = Math.ceil((element.dataset.until - Date.now()) / 1000);
    const isOver = seconds <= 0 || element.closest(".note").nextElementSibling;
    element.textContent = isOver ? "" : element.dataset.words.replace("#", seconds);
    if (isOver) delete element.dataset.until;
  }
}

setInterval(countDown, 500);

// A browser lets a page ask only in answer to a click, and the first decision shows what it is for.
addEventListener("click", ({ target }) => {
  if (target.closest(".decision button") && globalThis.Notification?.permission === "default") {
    if (!localStorage.getItem("asked")) Notification.requestPermission();
    localStorage.setItem("asked", "yes");
  }
});
