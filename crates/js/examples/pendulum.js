// The physics of Pendulum-v1: a rod on a motor that is too weak to lift it directly.

/** The length of a step. The policy was trained to act this often. */
export const STEP_SECONDS = 0.05;
/** The most that the motor gives. */
export const MAX_TORQUE = 2;

const MAX_SPIN = 8;
const GRAVITY_TORQUE = 5;
const INERTIA = 1 / 3;

/** A pendulum that starts out hanging. Angles run anticlockwise from upright. */
export class Pendulum {
  angle = Math.PI;
  spin = 0;

  /** What the policy sees. */
  observe() {
    return [Math.cos(this.angle), Math.sin(this.angle), this.spin];
  }

  /**
   * Moves one step on.
   * @param {number} torque The motor's and any other.
   */
  step(torque) {
    const spinRate = (GRAVITY_TORQUE * Math.sin(this.angle) + torque) / INERTIA;
    this.spin = Math.max(-MAX_SPIN, Math.min(MAX_SPIN, this.spin + STEP_SECONDS * spinRate));
    this.angle += STEP_SECONDS * this.spin;
  }

  /** Whether it is near the top, and nearly still. */
  get isBalanced() {
    return Math.cos(this.angle) > 0.95 && Math.abs(this.spin) < 0.5;
  }
}
