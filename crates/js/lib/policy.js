import { Player } from "./player.js";
import { Runtime } from "./runtime.js";
import { mismatch } from "./values.js";

/** @import { Origin, Source, Space } from "./types.js" */

/** A trained policy: all that it takes to get from a raw observation to an action. */
export class Policy {
  #runtime;

  /**
   * Loads a policy file, or the policy in a checkpoint.
   * @param {Source} source
   * @param {{ wasm?: Source }} [options] `wasm` is the package's `tolman.wasm`, if a bundler has
   *   left it behind.
   * @returns {Promise<Policy>}
   */
  static async load(source, { wasm } = {}) {
    return new Policy(await Runtime.load(source, wasm));
  }

  /**
   * @private
   * @param {Runtime} runtime
   */
  constructor(runtime) {
    if (!(runtime instanceof Runtime)) throw new TypeError("get a policy from `await Policy.load(…)`");
    this.#runtime = runtime;
  }

  /**
   * The observations that it takes.
   * @returns {Space}
   */
  get observationSpace() {
    return this.#runtime.about.observations;
  }

  /**
   * The actions that it gives.
   * @returns {Space}
   */
  get actionSpace() {
    return this.#runtime.about.actions;
  }

  /**
   * Where it came from.
   * @returns {Origin}
   */
  get origin() {
    return this.#runtime.about.origin;
  }

  /**
   * Makes a player, which takes the most likely action. With a `seed`, it draws its actions at
   * random, as in training.
   * @param {{ seed?: number | bigint }} [options]
   * @returns {Player}
   */
  player(options = {}) {
    // Otherwise `player(7)` and `player({ deterministic: false })` would quietly be deterministic.
    if (Object(options) !== options || Object.keys(options).some((key) => key !== "seed")) {
      throw new TypeError("a player's only option is `{ seed }`, which makes it stochastic");
    }
    const seed = options.seed === undefined ? undefined : toSeed(options.seed);
    return new Player(this.#runtime, this.#runtime.addPlayer(seed));
  }

  /**
   * Gives up its memory, and that of its players, although they are still referred to. Using
   * them is then an error.
   */
  free() {
    this.#runtime.free();
  }
}

/** @param {number | bigint} seed */
function toSeed(seed) {
  const expected = "a whole number from 0 to 2^64 - 1";
  if (typeof seed !== "number" && typeof seed !== "bigint") throw mismatch("the seed", seed, expected);
  if ((typeof seed === "bigint" || Number.isInteger(seed)) && seed >= 0 && seed < 2n ** 64n) {
    return BigInt(seed);
  }
  throw new RangeError(`the seed is ${seed}, but must be ${expected}`);
}
