export { Policy } from "./policy.js";

/** @typedef {import("./player.js").Player} Player */
/** @typedef {import("./types.js").Action} Action */
/** @typedef {import("./types.js").ArraySpace} ArraySpace */
/** @typedef {import("./types.js").Observation} Observation */
/** @typedef {import("./types.js").Origin} Origin */
/** @typedef {import("./types.js").Source} Source */
/** @typedef {import("./types.js").Space} Space */
