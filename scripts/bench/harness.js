// The twin of harness.lua, for Node and Bun: RUNTIME SCRIPT NAME N
const { existsSync, readFileSync } = require("node:fs");
const name = process.argv[2], STATUS = "/proc/self/status";
let start;

exports.N = Number(process.argv[3]);

exports.done = (got, want) => {
  const { user, system } = process.cpuUsage(start);
  if (got !== want) throw new Error(`${name}: got ${got}, want ${want}`);
  const peak = existsSync(STATUS) ? /VmHWM:\s*(\d+)/.exec(readFileSync(STATUS, "utf8"))[1] : "";
  console.log(`${(user + system) / 1e6} ${peak}`);
};

exports.run = (workloads) => {
  start = process.cpuUsage();
  workloads[name]?.();
};
