// node server.js FOLDER: serves the routes below on loopback, until its standard input ends.
// It prints three ports: two for HTTP, which are two origins, and one for HTTPS.
const { once } = require("events");
const fs = require("fs");
const http = require("http");
const https = require("https");
const { pipeline, Readable } = require("stream");
const zlib = require("zlib");

const seen = { connections: 0, open: 0, sent: 0, polls: 0 };

function* zeros(size) {
  const chunk = Buffer.alloc(65536);
  for (let left = size; left > 0; left -= chunk.length) {
    seen.sent += Math.min(left, chunk.length);
    yield chunk.subarray(0, left);
  }
}

const routes = {
  hello: (request, response) => response.end("hello"),
  seen: (request, response, name) => response.end(String(seen[name])),
  url: (request, response) => response.end(request.url),
  async echo(request, response) {
    const parts = [];
    request.on("data", (part) => parts.push(part));
    await once(request, "end").catch(() => {});
    for (const [name, value] of Object.entries(request.headers)) response.setHeader("got-" + name, value);
    response.setHeader("got-method", request.method).end(Buffer.concat(parts));
  },
  mirror: (request, response) => request.pipe(response),
  count(request, response) {
    let size = 0;
    request.on("data", (part) => (size += part.length)).on("end", () => response.end(String(size)));
  },
  refuse: (request, response) => response.writeHead(413, { connection: "close" }).end("too much"),
  redirect: (request, response, status, ...to) =>
    response.writeHead(status, { location: decodeURIComponent(to.join("/")) }).end("moved"),
  loop: (request, response) => response.writeHead(302, { location: "/loop" }).end(),
  zeros: (request, response, size) => pipeline(Readable.from(zeros(+size)), response, () => {}),
  // Each member is a megabyte of zeros, in a thousandth of the space.
  packed(request, response, megabytes) {
    const member = zlib.deflateRawSync(Buffer.alloc(1 << 20), { finishFlush: zlib.constants.Z_FULL_FLUSH });
    response.writeHead(200, { "content-encoding": "deflate" });
    response.end(Buffer.concat([...Array(+megabytes).fill(member), zlib.deflateRawSync("")]));
  },
  hang() {},
  drip: (request, response) => response.write("first"),
  raw: (request, response, ...text) => request.socket.end(decodeURIComponent(text.join("/")), "latin1"),
  // An API that is down at first, and whose answer then changes at every second request.
  flaky(request, response) {
    const poll = ++seen.polls;
    if (poll === 1) return request.socket.destroy();
    if (poll === 2) return response.writeHead(503, { "retry-after": 0 }).end();
    response.end(JSON.stringify({ version: (poll - 1) >> 1 }));
  },
};

function serve(request, response) {
  const [, name, ...rest] = request.url.split("?")[0].split("/");
  if (name !== "seen") {
    seen.open++;
    response.on("close", () => seen.open--);
  }
  if (routes[name]) routes[name](request, response, ...rest);
  else response.writeHead(404).end("no such page");
}

const read = (name) => fs.readFileSync(process.argv[2] + "/" + name);
const servers = [
  http.createServer(serve),
  http.createServer(serve),
  https.createServer({ key: read("server.key"), cert: read("server.pem") }, serve),
];
for (const server of servers) server.on("connection", () => seen.connections++).listen(0, "127.0.0.1");
Promise.all(servers.map((server) => once(server, "listening"))).then(() =>
  console.log(servers.map((server) => server.address().port).join(" ") + " ready"),
);
process.stdin.resume().on("end", () => process.exit());
