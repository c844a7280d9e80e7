// Starts the page. All that it shows is drawn by the server; these modules carry it over and send input back.
import "./actions.js";
import "./keys.js";
import { syncAttention } from "./attention.js";
import { syncCentre } from "./centre.js";
import { syncComposer } from "./composer.js";
import { syncFocus } from "./focus.js";
import { syncImages } from "./images.js";
import { perform } from "./ops.js";
import { syncPreferences } from "./preferences.js";
import { holdingPlace } from "./scrolling.js";
import { connect } from "./socket.js";
import { syncTerminal } from "./terminal.js";

const PIECEMEAL = new Set(["grow", "text"]);
const SYNCS = [syncCentre, syncComposer, syncImages, syncAttention, syncPreferences, syncFocus, syncTerminal];

connect((ops) => {
  holdingPlace(() => {
    ops.forEach(perform);
    if (ops.every(({ op }) => PIECEMEAL.has(op))) return;
    for (const sync of SYNCS) sync();
  });
});
