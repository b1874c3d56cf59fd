// Puts the stand-in through every operation that sbx uses, and their errors, with the official SDK.
import assert from "node:assert/strict";
import { e2b } from "./connect.mjs";

const { Sandbox } = e2b;
const listed = async (metadata) =>
  (await Sandbox.list({ query: { metadata } }).nextItems()).map((each) => each.sandboxId);

await assert.rejects(Sandbox.create({ apiKey: "e2b_" + "0".repeat(40) }), e2b.AuthenticationError);
await assert.rejects(Sandbox.create("missing"), /template 'missing' not found/);

const sandbox = await Sandbox.create("base", {
  timeoutMs: 90_000,
  allowInternetAccess: false,
  network: { allowPublicTraffic: false },
  lifecycle: { onTimeout: "kill" },
  metadata: { owner: "sdk" },
  envs: { OUTER: "1" },
});
const { commands, files } = sandbox;

const info = await sandbox.getInfo();
assert.deepEqual([info.cpuCount, info.memoryMB, info.allowInternetAccess], [8, 8192, false]);
assert.equal(Math.round((info.endAt - info.startedAt) / 10_000), 9);
await sandbox.setTimeout(600_000);
assert.ok((await sandbox.getInfo()).endAt - info.endAt > 500_000);
assert.deepEqual(await listed({ owner: "sdk" }), [sandbox.sandboxId]);
assert.deepEqual(await listed({ owner: "another" }), []);
assert.equal(await sandbox.isRunning(), true);

const ran = await commands.run("echo $OUTER$INNER $USER $PWD; echo problem >&2", {
  envs: { INNER: "2" },
  cwd: "/tmp",
  user: "root",
});
assert.deepEqual([ran.stdout, ran.stderr, ran.exitCode], ["12 root /tmp\n", "problem\n", 0]);
assert.equal((await commands.run("head -c 300000 /dev/zero")).stdout.length, 300_000);
await assert.rejects(commands.run("exit 3"), { name: "CommandExitError", exitCode: 3 });
await assert.rejects(commands.run("true", { cwd: "/missing" }), e2b.InvalidArgumentError);
await assert.rejects(commands.run("sleep 30", { timeoutMs: 200 }), e2b.TimeoutError);

const bytes = Uint8Array.from({ length: 256 }, (_, value) => value);
await files.write("/tmp/made/bytes", bytes.buffer, { user: "root" });
await commands.run("cp /tmp/made/bytes copy");
assert.deepEqual(await files.read("copy", { format: "bytes" }), bytes);
await assert.rejects(files.read("/tmp/missing"), e2b.NotFoundError);

const reader = await commands.run("cat", { background: true, stdin: true });
await commands.sendStdin(reader.pid, "héllo");
await commands.closeStdin(reader.pid);
assert.equal((await reader.wait()).stdout, "héllo");
await assert.rejects(commands.sendStdin(reader.pid, "late"), e2b.NotFoundError);

const sleeper = await commands.run("sleep 30", { background: true });
assert.equal(await sleeper.kill(), true);
await assert.rejects(sleeper.wait(), { exitCode: -1, error: "signal: killed" });

const orphan = await commands.run("sleep 30", { background: true });
assert.equal(await Sandbox.kill(sandbox.sandboxId), true);
await assert.rejects(orphan.wait(), /killed|end of life/);
assert.equal(await Sandbox.kill(sandbox.sandboxId), false);
assert.equal(await sandbox.isRunning(), false);
await assert.rejects(commands.run("true"), /not running|was not found/);

console.log("passed");
