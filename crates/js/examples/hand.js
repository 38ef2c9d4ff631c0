// The visitor's push, from a pointer or the arrow keys.

const FORCE = 6;
/** How long a push lasts at least, so that no tap falls between two steps. */
const LEAST_STEPS = 3;

/** A force on the rod's tip: sideways from a key, or towards a pointer that is held down. */
export class Hand {
  /** @type {((tip: DOMPointReadOnly) => [number, number]) | undefined} */
  #aim;
  #isHeld = false;
  #stepsLeft = 0;

  /** @param {SVGSVGElement} scene */
  constructor(scene) {
    /** @param {PointerEvent} event */
    const towards = (event) => {
      const toScene = scene.getScreenCTM()?.inverse();
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScene);
      this.#press((tip) => [x - tip.x, y - tip.y]);
    };
    scene.addEventListener("pointerdown", (event) => {
      scene.setPointerCapture(event.pointerId);
      towards(event);
    });
    scene.addEventListener("pointermove", (event) => {
      if (scene.hasPointerCapture(event.pointerId)) towards(event);
    });
    addEventListener("keydown", (event) => {
      const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (side) this.#press(() => [side, 0]);
    });
    for (const ending of ["pointerup", "pointercancel", "keyup", "blur"]) {
      addEventListener(ending, () => (this.#isHeld = false));
    }
  }

  /**
   * The force for the next step, in the scene's axes, where y points down.
   * @param {DOMPointReadOnly} tip
   */
  step(tip) {
    this.#stepsLeft -= 1;
    if (!this.#aim || (!this.#isHeld && this.#stepsLeft < 0)) return undefined;
    const [x, y] = this.#aim(tip);
    // It fades near the pointer, or the rod would rattle there.
    const scale = FORCE / Math.max(Math.hypot(x, y), 0.4);
    return new DOMPointReadOnly(x * scale, y * scale);
  }

  /** @param {(tip: DOMPointReadOnly) => [number, number]} aim */
  #press(aim) {
    if (!this.#isHeld) this.#stepsLeft = LEAST_STEPS;
    this.#isHeld = true;
    this.#aim = aim;
  }
}
