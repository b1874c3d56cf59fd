// The official SDK, and the options that hold it to the stand-in.
// Every script here is run as: node SCRIPT API_URL SANDBOX_URL KEY_FILE
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const [apiUrl, sandboxUrl, keyFile] = process.argv.slice(2);

// With either URL missing, the SDK would turn to the hosted service.
for (const url of [apiUrl, sandboxUrl]) assert.equal(new URL(url).hostname, "127.0.0.1");
for (const name of Object.keys(process.env))
  if (/^E2B_|_proxy$/i.test(name)) delete process.env[name];
process.env.E2B_API_URL = apiUrl;
process.env.E2B_SANDBOX_URL = sandboxUrl;
process.env.E2B_API_KEY = readFileSync(keyFile, "utf8").trim();

export const e2b = await import("e2b");
