// Usage: node measure.js NAME SEED REPEATS. Prints the first three figures of measure.lua, for
// fast-check.
"use strict";
const fc = require("fast-check");
const program = require("./known.js")[process.argv[2]];

// Of this thread alone, so the compiler's and the collector's threads are free.
function cpuMs() {
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1000;
}

// The runs and the time up to the first failure, without its report; or nothing.
async function search(seed, isMended, numRuns) {
  const start = cpuMs();
  let runs = 0;
  let found;
  const property = fc.asyncProperty(fc.scheduler(), async (scheduler) => {
    let hasPassed = false;
    runs++;
    program((value) => scheduler.schedule(Promise.resolve(value)), isMended).then(
      () => (hasPassed = true),
      () => {},
    );
    await scheduler.waitIdle();
    if (!hasPassed) found = { runs, ms: cpuMs() - start };
    return hasPassed;
  });
  await fc.assert(property, { seed, numRuns, endOnFailure: true }).catch((error) => {
    if (!found) throw error;
  });
  return found;
}

async function time(seed, count) {
  let ms = 0;
  for (let i = 0; i < count; i++) ms += (await search(seed, false, 5000)).ms;
  return ms / count;
}

async function main(seed, repeats) {
  const first = await search(seed, false, 5000);
  if (!first) throw new Error("the race was not found");
  await time(seed, repeats);
  const warm = await time(seed, repeats);
  if (await search(seed, true, 100)) throw new Error("the mended twin fails");
  console.log(first.runs, first.ms, warm);
}

main(Number(process.argv[3]), Number(process.argv[4]));
