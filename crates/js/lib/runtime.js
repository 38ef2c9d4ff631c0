// The calls into the WebAssembly module. `src/lib.rs` documents them.

import { read } from "./read.js";
import { flatten, nest } from "./values.js";

/** @import { Observation, Origin, Source, Space } from "./types.js" */

/**
 * @typedef {object} Exports
 * @property {WebAssembly.Memory} memory
 * @property {(len: number) => number} file_start
 * @property {() => number} load_file
 * @property {() => number} text_start
 * @property {() => number} text_len
 * @property {() => number} numbers_start
 * @property {() => number} numbers_len
 * @property {(isStochastic: boolean, seed: bigint) => number} add_player
 * @property {(player: number) => number} remove_player
 * @property {(player: number) => number} reset_player
 * @property {(player: number) => number} act
 * @property {(player: number) => number} probabilities
 */

const FAILED = -1;

/** @type {Promise<WebAssembly.Module> | undefined} */
let ownModule;

/** @param {Source} source */
async function compile(source) {
  return WebAssembly.compile(/** @type {BufferSource} */ (await read(source)));
}

function compileOwn() {
  ownModule ??= compile(new URL("./tolman.wasm", import.meta.url)).catch((error) => {
    // The network may be back for the next try.
    ownModule = undefined;
    throw error;
  });
  return ownModule;
}

/**
 * An instance of the module, with one policy. An instance's memory never shrinks, so giving each
 * policy its own is the only way to hand that back.
 */
export class Runtime {
  /** @type {Exports | undefined} */
  #exports;
  #view = new Float64Array();

  /**
   * @param {Source} policy
   * @param {Source} [wasm]
   */
  static async load(policy, wasm) {
    const [file, module] = await Promise.all([read(policy), wasm ? compile(wasm) : compileOwn()]);
    const { exports } = await WebAssembly.instantiate(module);
    return new Runtime(/** @type {Exports} */ (exports), file);
  }

  /**
   * @param {Exports} exports
   * @param {Uint8Array} file
   */
  constructor(exports, file) {
    this.#exports = exports;
    try {
      const start = exports.file_start(file.length) >>> 0;
      new Uint8Array(exports.memory.buffer, start).set(file);
      this.#check(exports.load_file());
    } catch (cause) {
      if (!(cause instanceof WebAssembly.RuntimeError)) throw cause;
      throw new Error("the policy did not load, most likely for lack of memory", { cause });
    }
    /** @type {{ observations: Space, actions: Space, origin: Origin }} */
    this.about = JSON.parse(this.#text(), (_, value) => Object.freeze(value));
  }

  /** @param {bigint} [seed] */
  addPlayer(seed) {
    return this.#check(this.#wasm.add_player(seed !== undefined, seed ?? 0n));
  }

  /** @param {number} player */
  removePlayer(player) {
    if (this.#exports) this.#check(this.#exports.remove_player(player));
  }

  /** @param {number} player */
  resetPlayer(player) {
    this.#check(this.#wasm.reset_player(player));
  }

  /**
   * @param {number} player
   * @param {Observation} observation
   */
  act(player, observation) {
    flatten(this.about.observations, observation, this.#numbers);
    this.#check(this.#wasm.act(player));
    return nest(this.about.actions, this.#numbers);
  }

  /**
   * @param {number} player
   * @param {Observation} observation
   */
  probabilities(player, observation) {
    flatten(this.about.observations, observation, this.#numbers);
    const count = this.#check(this.#wasm.probabilities(player));
    return Array.from(this.#numbers.subarray(0, count));
  }

  free() {
    this.#exports = undefined;
    this.#view = new Float64Array();
  }

  get #wasm() {
    if (!this.#exports) throw new Error("the policy has been freed");
    return this.#exports;
  }

  get #numbers() {
    // A view empties whenever the memory grows.
    if (this.#view.length === 0) {
      const { memory, numbers_start, numbers_len } = this.#wasm;
      this.#view = new Float64Array(memory.buffer, numbers_start() >>> 0, numbers_len());
    }
    return this.#view;
  }

  #text() {
    const { memory, text_start, text_len } = this.#wasm;
    return new TextDecoder().decode(new Uint8Array(memory.buffer, text_start() >>> 0, text_len()));
  }

  /** @param {number} outcome */
  #check(outcome) {
    if (outcome === FAILED) throw new Error(this.#text());
    return outcome;
  }
}
