// What the conversation and the message box show of each other's state. A `:has()` above the conversation would do
// the same, but makes the browser walk all of it on each update of a reply.
const find = (selector) => document.querySelector(selector);

export function syncCentre() {
  find("#working")?.classList.toggle("shown", Boolean(find("#foot [data-running]")) && !find("#foot .decision"));
  // Until there is a model and a folder, there is nothing to send to; and a key must not land in the message box.
  find("#foot")?.toggleAttribute("hidden", Boolean(find("#welcome.unfinished")));
}
