// Moves the page's drawing. The rod is 1 long, and turns about the origin.

import { MAX_TORQUE } from "./pendulum.js";

/** @param {string} id */
const part = (id) => /** @type {Element} */ (document.getElementById(id));

/** The drawing. */
export const scene = /** @type {SVGSVGElement} */ (part("scene"));
/** The switch that gives the policy the motor. */
export const policySwitch = /** @type {HTMLInputElement} */ (part("policy"));

/**
 * Where the rod ends.
 * @param {number} angle
 */
export const tipAt = (angle) => new DOMPointReadOnly(-Math.sin(angle), -Math.cos(angle));

/**
 * Shows the rod, the motor's torque and any push.
 * @param {number} angle
 * @param {number} torque
 * @param {DOMPointReadOnly} [push]
 */
export function draw(angle, torque, push) {
  part("rod").setAttribute("transform", `rotate(${(-angle * 180) / Math.PI})`);

  const [radius, end] = [0.22, tipAt((torque / MAX_TORQUE) * 2.4)];
  const arc = `A ${radius} ${radius} 0 0 ${torque > 0 ? 0 : 1} ${radius * end.x} ${radius * end.y}`;
  part("torque").setAttribute("d", Math.abs(torque) < 0.05 ? "" : `M 0 ${-radius} ${arc}`);
  part("reading").textContent = `${torque < 0 ? "−" : "+"}${Math.abs(torque).toFixed(2)}`;

  const tip = tipAt(angle);
  part("push").setAttribute("d", push ? `M ${tip.x} ${tip.y} l ${push.x / 20} ${push.y / 20}` : "");
}

/**
 * Says what is going on.
 * @param {string} text
 */
export function say(text) {
  // A screen reader would repeat it.
  if (part("status").textContent !== text) part("status").textContent = text;
}
