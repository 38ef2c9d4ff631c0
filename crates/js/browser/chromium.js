// Headless Chromium, and a local server for it.

import { execSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";

import { chromium } from "playwright-core";

const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};
// With these, a page gets threads and a fine clock.
const ISOLATION = {
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-embedder-policy": "require-corp",
};

/** Starts both. The server has the package's folder, and the files of any `others`. */
export async function start(...others) {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });

  const folders = [join(import.meta.dirname, ".."), ...others];
  const server = createServer((request, response) => {
    const path = new URL(request.url, "http://localhost").pathname;
    const headers = { "content-type": TYPES[extname(path)] ?? "application/octet-stream", ...ISOLATION };
    Promise.any(folders.map((folder) => readFile(join(folder, path)))).then(
      (body) => response.writeHead(200, headers).end(body),
      () => response.writeHead(404).end(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const baseURL = `http://127.0.0.1:${server.address().port}`;
  return {
    version: browser.version(),
    newPage: (options) => browser.newPage({ baseURL, ...options }),
    stop: () => browser.close().finally(() => server.close()),
  };
}
