// Runs `race.js` in Chromium on each policy in a folder that also has it as ONNX, and prints tables.

import { readdirSync } from "node:fs";
import { cpus, loadavg } from "node:os";
import { join } from "node:path";

import { start } from "./chromium.js";
import { OWN_FILES, size } from "./size.js";

// The smallest build of onnxruntime-web, which has only its WebAssembly backend.
const PEER = "node_modules/onnxruntime-web/dist";
const PEER_FILES = ["ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm"];

const folder = process.argv[2];
const names = readdirSync(folder).flatMap((file) => file.match(/.*(?=\.onnx$)/) ?? []);
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const rounded = (number) => Number(number.toPrecision(3));

const chromium = await start(folder);
const rows = [];
let peerVersion;
try {
  for (const name of names) {
    // The peer's threads can be set only once in a page.
    for (const threads of [1, 2]) {
      const page = await chromium.newPage();
      await page.goto("/browser/blank.html");
      const { own, peer, version } = await page.evaluate(
        async (settings) => (await import("./race.js")).race(settings),
        { name, threads, peerUrl: `./${PEER}/${PEER_FILES[0]}` },
      );
      await page.close();
      peerVersion = version;
      for (const [way, times] of Object.entries(peer)) {
        const ratios = times.map((time, round) => time / own[round]);
        rows.push({
          policy: name,
          "peer's way": way,
          threads,
          "own µs": rounded(median(own)),
          "peer µs": rounded(median(times)),
          ratio: rounded(median(ratios)),
          range: [Math.min(...ratios), Math.max(...ratios)].map(rounded).join(" to "),
        });
      }
    }
  }
} finally {
  await chromium.stop();
}

console.log(`Chromium ${chromium.version}, onnxruntime-web ${peerVersion}`);
console.log(`${cpus()[0].model}, load average ${loadavg()[0]}`);
console.table(rows);
const peerFiles = PEER_FILES.map((file) => join(import.meta.dirname, PEER, file));
console.table({ tolman: size(OWN_FILES), "onnxruntime-web": size(peerFiles) });
