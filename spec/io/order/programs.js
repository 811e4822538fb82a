// The same programs as programs.lua. `node programs.js > node.txt` records their order.
const { spawn } = require("child_process");
const { once } = require("events");
const fs = require("fs/promises");
const net = require("net");
const readline = require("readline");
const { Worker, parentPort } = require("worker_threads");

function oneOfEach(log) {
  setTimeout(log, 0, "timeout");
  setImmediate(log, "immediate");
  queueMicrotask(() => log("microtask"));
  process.nextTick(log, "tick");
}

function withPeer(onPeer, text) {
  const server = net.createServer((peer) => {
    server.close();
    onPeer(peer);
  });
  server.listen(0, "127.0.0.1", () => {
    net.connect(server.address().port, "127.0.0.1").resume().write(text);
  });
}

const programs = [
  ["file", 4, (log) => fs.readFile(__filename).then(() => oneOfEach(log))],
  ["missing file", 4, (log) => fs.stat("").catch(() => oneOfEach(log))],
  ["connection", 4, (log) => withPeer((peer) => (oneOfEach(log), peer.end()), "")],
  ["close from a read", 5, (log) => withPeer(async (peer) => {
    await once(peer, "data");
    peer.destroy().on("close", () => log("close"));
    oneOfEach(log);
  }, "x")],
  ["close from a timer", 2, (log) => withPeer(async (peer) => {
    await new Promise((resolve) => setTimeout(resolve, 1));
    peer.destroy().on("close", () => log("close"));
    setImmediate(log, "immediate");
  }, "")],
  ["buffered lines", 3, (log) => withPeer(async (peer) => {
    const lines = readline.createInterface({ input: peer })[Symbol.asyncIterator]();
    log((await lines.next()).value);
    setImmediate(log, "immediate");
    log((await lines.next()).value);
    peer.end();
  }, "one\ntwo\n")],
  ["child", 4, async (log) => {
    await once(spawn("true"), "exit");
    oneOfEach(log);
  }],
  ["signal", 4, (log) => {
    const alive = setTimeout(() => {}, 30000);
    process.on("SIGUSR2", () => {
      clearTimeout(alive);
      oneOfEach(log);
    });
    spawn("sh", ["-c", "kill -s USR2 $PPID"]);
  }],
  ["messages", 7, async (log) => {
    const worker = new Worker(__filename);
    worker.on("message", (n) => {
      log("message" + n);
      process.nextTick(log, "tick" + n);
    });
    worker.on("message", (n) => log("again" + n));
    await once(worker, "exit");
    log("exit");
  }],
  ["busy immediates", 2, async (log) => {
    let read = false;
    const spin = () => (read ? log("stopped") : setImmediate(spin));
    spin();
    await fs.readFile(__filename);
    read = true;
    log("read");
  }],
];

async function main() {
  for (const [name, count, run] of programs) {
    const order = [];
    await new Promise((finish) => run((entry) => order.push(entry) === count && finish()));
    console.log(`${name}: ${order.join(" ")}`);
  }
}

if (parentPort) {
  parentPort.postMessage(1);
  // Node runs no checkpoint between the messages that it finds only as their worker exits.
  parentPort.postMessage(2);
  setTimeout(() => {}, 200);
} else {
  main();
}
