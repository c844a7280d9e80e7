// What has been typed but not sent, for each session, and what was sent lately. Both outlast the page.

const HISTORY_LENGTH = 100;
const MAX_REMEMBERED = 10_000;

function read(name, fallback) {
  try {
    return JSON.parse(localStorage.getItem(name)) ?? fallback;
  } catch {
    return fallback;
  }
}

function write(name, value) {
  try {
    localStorage.setItem(name, JSON.stringify(value));
  } catch {
    // The storage is full. The text is still in the box.
  }
}

export const draftOf = (key) => read(`draft:${key}`, { text: "", images: [] });

export function saveDraft(key, draft) {
  if (draft.text || draft.images.length) write(`draft:${key}`, draft);
  else localStorage.removeItem(`draft:${key}`);
}

/** The latest first. */
export const sentLately = () => read("history", []);

export function remember(text) {
  if (!text.trim() || text.length > MAX_REMEMBERED) return;
  write("history", [text, ...sentLately().filter((other) => other !== text)].slice(0, HISTORY_LENGTH));
}
