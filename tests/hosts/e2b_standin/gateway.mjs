// Speaks TLS and only HTTP/2 in front of each loopback URL that it is given, until stdin ends.
// Usage: node gateway.mjs KEY CERTIFICATE URL...   It prints its own URLs on one line.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import http2 from "node:http2";

const [key, cert] = process.argv.slice(2, 4).map((path) => readFileSync(path));
const connectionOnly = /^(:|connection$|keep-alive$|transfer-encoding$)/;

function passedOn(headers) {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !connectionOnly.test(name)));
}

function forward(target, stream, headers) {
  const abort = () => stream.destroy(new Error("the server behind the gateway broke off"));
  const request = http.request(target + headers[":path"], {
    method: headers[":method"],
    headers: passedOn(headers),
  });
  request.on("error", abort).on("response", (reply) => {
    if (stream.destroyed) return;
    stream.respond({ ":status": reply.statusCode, ...passedOn(reply.headers) });
    reply.on("error", abort).pipe(stream);
  });
  stream.on("error", () => {}).on("close", () => request.destroy());
  stream.pipe(request);
}

async function listen(target) {
  const server = http2.createSecureServer({ key, cert });
  server.on("stream", (stream, headers) => forward(target, stream, headers));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `https://127.0.0.1:${server.address().port}`;
}

console.log((await Promise.all(process.argv.slice(4).map(listen))).join(" "));
process.stdin.on("end", () => process.exit()).resume();
