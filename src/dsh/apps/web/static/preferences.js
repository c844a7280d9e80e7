// Theme, language and notifications, which belong to the browser rather than to dsh.

export const language = () => localStorage.getItem("language") || (navigator.language.startsWith("zh") ? "zh" : "en");

export function syncPreferences() {
  const root = document.documentElement;
  const theme = localStorage.getItem("theme") ?? "";
  if (root.dataset.theme !== theme) root.dataset.theme = theme;
  if (root.lang !== language()) root.lang = language();
  for (const select of document.querySelectorAll("[data-preference]")) {
    select.value = localStorage.getItem(select.dataset.preference) ?? "";
  }
  const button = document.querySelector("[data-notify]");
  const state = button?.dataset[globalThis.Notification?.permission ?? "denied"];
  if (state) Object.assign(button, { textContent: state, disabled: true });
}

function apply(name) {
  syncPreferences();
  if (name === "language") dispatchEvent(new Event("language"));
}

addEventListener("change", ({ target }) => {
  if (!target.dataset.preference) return;
  localStorage.setItem(target.dataset.preference, target.value);
  apply(target.dataset.preference);
});
addEventListener("click", ({ target }) => target.closest("[data-notify]") && Notification.requestPermission().then(apply));
addEventListener("storage", ({ key }) => ["theme", "language"].includes(key) && apply(key));
syncPreferences();
