// The example's policy is good enough for whatever a visitor does.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Policy } from "tolman";

import { Pendulum } from "../examples/pendulum.js";
import { file } from "./support.js";

test("from any angle and spin, the pendulum stands after ten seconds", async () => {
  const player = (await Policy.load(file("../examples/pendulum.tolman"))).player();
  for (let degrees = 0; degrees < 360; degrees += 10) {
    for (let spin = -8; spin <= 8; spin++) {
      const pendulum = Object.assign(new Pendulum(), { angle: (degrees * Math.PI) / 180, spin });
      for (let step = 0; step < 200; step++) {
        pendulum.step(/** @type {number[]} */ (player.act(pendulum.observe()))[0]);
      }
      assert.ok(pendulum.isBalanced, `from ${degrees}° and a spin of ${spin}`);
    }
  }
});
