// The workloads of workloads.lua, each in the fastest usual way to write it for Node.
const fs = require("fs");
const net = require("net");
const readline = require("readline");
const { Worker, parentPort } = require("worker_threads");

const [name, countText, path] = process.argv.slice(2);
let count = Number(countText);
const RESPONSE = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n";
const LINE = "a line of a log, or of a protocol\n", BURST = 20;

function serve(finish, talk) {
  const server = net.createServer({ noDelay: true }, (peer) => {
    peer.on("error", () => {}).on("close", () => --count === 0 && finish());
    talk(peer);
  });
  server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () => {
    console.log(String(server.address().port));
  });
}

function messages(finish, window) {
  const echo = new Worker(__filename);
  const send = (id) => echo.postMessage({ id, kind: "move", to: [1.5, 2.5] });
  echo.on("message", ({ id }) => {
    if (id + window <= count) send(id + window);
    if (id === count) finish();
  });
  echo.on("online", () => {
    start = process.cpuUsage(); // a worker's start-up is not a message's cost
    for (let id = 1; id <= window; id++) send(id);
  });
}

const workloads = {
  echo: (finish) => serve(finish, (peer) => peer.pipe(peer)),
  http: (finish) => serve(finish, (peer) => {
    let input = "";
    peer.on("data", (chunk) => {
      const requests = (input + chunk.toString("latin1")).split("\r\n\r\n");
      input = requests.pop();
      for (const _ of requests) peer.write(RESPONSE);
    });
  }),
  files(finish) {
    const read = (i) => fs.readFile(`${path}/${i}`, (error, content) => {
      if (error || content.length !== 1000) throw error;
      i < count ? read(i + 1) : finish();
    });
    read(1);
  },
  chunks(finish) {
    fs.createReadStream(path, { highWaterMark: 256 << 10 })
      .on("data", (chunk) => (count -= chunk.length) === 0 && finish());
  },
  lines(finish) {
    readline.createInterface({ input: fs.createReadStream(path) })
      .on("line", () => --count === 0 && finish());
  },
  async awaitedLines(finish) {
    for await (const _ of readline.createInterface({ input: fs.createReadStream(path) })) count--;
    if (count === 0) finish();
  },
  async writes(finish) {
    const file = fs.createWriteStream(path);
    for (let i = 1; i <= count; i++) {
      if (i % 1000 === 0) await new Promise((resolve) => file.write(LINE, resolve));
      else file.write(LINE);
    }
    file.end(finish);
  },
  bursts(finish) {
    const server = net.createServer({ noDelay: true }, (peer) => {
      readline.createInterface({ input: peer }).on("line", (line) => peer.write(line + "\n"));
    });
    server.listen(0, "127.0.0.1", () => {
      const link = net.connect({ host: "127.0.0.1", port: server.address().port, noDelay: true });
      const send = () => { for (let i = 0; i < BURST; i++) link.write(LINE); };
      readline.createInterface({ input: link })
        .on("line", () => (--count === 0 ? finish() : count % BURST === 0 && send()));
      send();
    });
  },
  stats(finish) {
    const next = () => (count-- > 0 ? fs.stat(__filename, next) : finish());
    next();
  },
  ping: (finish) => messages(finish, 1),
  messages: (finish) => messages(finish, 1000),
};

let start = process.cpuUsage();
if (parentPort) {
  parentPort.on("message", (message) => parentPort.postMessage(message));
} else {
  workloads[name](() => {
    const { user, system } = process.cpuUsage(start);
    console.log(String((user + system) / 1e6));
    process.exit();
  });
}
