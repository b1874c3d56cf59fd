// Create, run print(1), kill: the yardstick for sbx. Prints the output, and when each step ended.
import { e2b } from "./connect.mjs";

const began = performance.now();
const sandbox = await e2b.Sandbox.create({ allowInternetAccess: false });
const { stdout } = await sandbox.commands.run("python3 -c 'print(1)'");
const seconds = (performance.now() - began) / 1000;
await sandbox.kill();
console.log(JSON.stringify({ stdout, seconds }));
