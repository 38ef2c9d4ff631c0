// A policy balances a pendulum, and the visitor pushes it over.

import { Policy } from "tolman";

import { Hand } from "./hand.js";
import { Pendulum, STEP_SECONDS } from "./pendulum.js";
import { draw, policySwitch, say, scene, tipAt } from "./view.js";

const policy = await Policy.load(new URL("pendulum.tolman", import.meta.url)).catch((error) => {
  say(error.message);
  throw error;
});
const player = policy.player();
const pendulum = new Pendulum();
const hand = new Hand(scene);

let torque = 0;
/** @type {DOMPointReadOnly | undefined} */
let push;

function step() {
  [torque] = policySwitch.checked ? /** @type {number[]} */ (player.act(pendulum.observe())) : [0];
  const tip = tipAt(pendulum.angle);
  push = hand.step(tip);
  // A hand also brakes the rod, which would otherwise swing right past it.
  pendulum.step(torque + (push ? tip.y * push.x - tip.x * push.y - pendulum.spin : 0));

  if (push) say("Pushed");
  else if (!policySwitch.checked) say("Swinging freely");
  else say(pendulum.isBalanced ? "Balanced" : "Swinging up");
}

let simulated = 0;

/** @param {number} milliseconds */
function frame(milliseconds) {
  const now = milliseconds / 1000;
  // A hidden tab gets no frames, and should not catch up afterwards.
  simulated = Math.max(simulated, now - 0.25);
  for (; simulated < now; simulated += STEP_SECONDS) step();
  // Steps are slower than frames, so this draws the moment within the latest.
  draw(pendulum.angle - pendulum.spin * (simulated - now), torque, push);
  requestAnimationFrame(frame);
}

requestAnimationFrame(frame);
