// The connection: it proves itself with the token, notices silence, and comes back by itself.
import { language } from "./preferences.js";

const UNAUTHORISED = 4401;
const SILENCE_MS = 25_000;
const MAX_FRAME = 4_000_000;
const WORDS = {
  offline: { en: "There is no connection to dsh. Try again once it is back.", zh: "与 dsh 的连接已断开，请在恢复后重试。" },
  large: { en: "That is more than 4 MB. Put it in a file, and name it with @.", zh: "内容超过 4 MB。请存为文件，再用 @ 引用。" },
};

/** What the server wants back after a lost connection. */
export const kept = {};
const unanswered = new Map();
let socket, ticket, receive, watchdog, retry;
let lastId = 0;
let failures = 0;

export const token = () => localStorage.getItem("token") ?? "";
export const keepToken = (given) => localStorage.setItem("token", given);

export function connect(onOps = receive) {
  receive = onOps;
  readLink();
  hangUp();
  if (!token() && !ticket) return show("locked");
  socket = new WebSocket(`${location.protocol.replace("http", "ws")}//${location.host}/socket`);
  socket.onopen = () => {
    const url = location.pathname + location.search;
    socket.send(JSON.stringify({ token: token(), ticket, url, language: language(), kept }));
  };
  socket.onmessage = ({ data }) => {
    failures = 0;
    show("");
    expectMore();
    const ops = JSON.parse(data);
    receive(ops.filter(({ op }) => op !== "ack"));
    for (const { id, value, error } of ops.filter(({ op }) => op === "ack")) {
      unanswered.get(id)?.[error ? "reject" : "resolve"](error ? new Error(error) : value);
      unanswered.delete(id);
    }
  };
  socket.onclose = ({ code }) => (code === UNAUTHORISED ? (hangUp(), show("locked")) : lost());
  expectMore();
}

/** Call a panel's action. Resolves with its result once the server has done it. */
export function request(action, args = {}) {
  return new Promise((resolve, reject) => {
    const frame = JSON.stringify({ id: ++lastId, do: action, args }, (_, value) => value?.toWellFormed?.() ?? value);
    if (socket?.readyState !== WebSocket.OPEN) throw new Error(WORDS.offline[language()]);
    if (new Blob([frame]).size > MAX_FRAME) throw new Error(WORDS.large[language()]);
    unanswered.set(lastId, { resolve, reject });
    socket.send(frame);
  });
}

function readLink() {
  const given = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!given.token && !given.ticket) return;
  if (given.token) keepToken(given.token);
  ticket = given.ticket;
  history.replaceState(null, "", location.pathname + location.search);
}

function expectMore() {
  clearTimeout(watchdog);
  watchdog = setTimeout(lost, SILENCE_MS);
}

function lost() {
  hangUp();
  show("offline");
  retry = setTimeout(connect, Math.min(100 * 2 ** failures++, 2000));
}

function hangUp() {
  clearTimeout(watchdog);
  clearTimeout(retry);
  if (socket) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }
  for (const { reject } of unanswered.values()) reject(new Error(WORDS.offline[language()]));
  unanswered.clear();
}

function show(state) {
  if (document.body.dataset.state === state) return;
  document.body.dataset.state = state;
  document.getElementById("app").hidden = state === "locked";
  for (const id of ["locked", "offline"]) document.getElementById(id).hidden = state !== id;
}

addEventListener("hashchange", () => /^#(token|ticket)=/.test(location.hash) && connect());
addEventListener("storage", ({ key }) => key === "token" && connect());
addEventListener("language", () => connect());
