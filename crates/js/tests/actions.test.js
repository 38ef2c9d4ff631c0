// The module acts as the native runtime does.

import { test } from "node:test";

import { Policy } from "tolman";

import { assertClose, episodes, golden, loadRecorded } from "./support.js";

for (const [name, steps] of Object.entries(episodes)) {
  test(`${name} gives the native actions`, async () => {
    const player = (await loadRecorded(name)).player();
    for (const { observation, action, probabilities } of steps) {
      if (probabilities) assertClose(player.probabilities(observation), probabilities);
      assertClose(player.act(observation), action);
    }
  });
}

for (const { name, url, observations, actions } of [1, 2].flatMap(golden)) {
  test(`${name} gives its golden actions, again after a reset`, async () => {
    const player = (await Policy.load(url)).player();
    for (let episode = 0; episode < 2; episode++) {
      assertClose(observations.map((observation) => [player.act(observation)].flat()), actions);
      player.reset();
    }
  });
}
