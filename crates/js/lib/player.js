/** @import { Runtime } from "./runtime.js" */
/** @import { Action, Observation } from "./types.js" */

/**
 * A policy at work in one environment, with what it remembers of the episode: stacked frames, the
 * state of recurrent layers and its random stream. `Policy.player` makes one.
 */
export class Player {
  #runtime;
  /** @type {number | undefined} */
  #index;

  /**
   * @param {Runtime} runtime
   * @param {number} index
   */
  constructor(runtime, index) {
    this.#runtime = runtime;
    this.#index = index;
  }

  /**
   * The action for the episode's next observation. One that is refused leaves no trace.
   * @template {number | object} [A=Action] The form that the action space gives, which is not checked.
   * @param {Observation} observation
   * @returns {A}
   */
  act(observation) {
    return /** @type {A} */ (this.#runtime.act(this.#liveIndex, observation));
  }

  /**
   * The probability of each choice, and that of each bit being 1, in the action's order. Nothing is
   * remembered of the observation, so `act` can follow with the same.
   * @param {Observation} observation
   * @returns {number[]}
   */
  probabilities(observation) {
    return this.#runtime.probabilities(this.#liveIndex, observation);
  }

  /** Starts an episode: it forgets its stacked frames and its memory. */
  reset() {
    this.#runtime.resetPlayer(this.#liveIndex);
  }

  /** Gives its memory back to the policy, which would otherwise keep it. Using it is then an error. */
  free() {
    if (this.#index !== undefined) this.#runtime.removePlayer(this.#index);
    this.#index = undefined;
  }

  get #liveIndex() {
    if (this.#index === undefined) throw new Error("the player has been freed");
    return this.#index;
  }
}
