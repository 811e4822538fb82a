// Works the page of --trace=FILE.html in Chromium, and loads a JSON trace in its DevTools.
// `make check-page` runs this.
const { deepEqual, equal, match, ok } = require("node:assert/strict");
const { execFileSync, spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const path = require("node:path");
const { after, afterEach, before, test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { chromium } = require("playwright-core");

const COMMAND = path.join(process.env.LOOPHOST_BUILD, "loophost");
const NO_NETWORK = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const scratch = fs.mkdtempSync(path.join(tmpdir(), "loophost-page-"));
let browser;
let page;
let faults = [];

before(async () => {
  const find = ['command -v "$0"', process.env.CHROMIUM ?? "chromium"];
  const executablePath = execFileSync("sh", ["-c", ...find], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args: NO_NETWORK });
});

afterEach(async () => {
  await page?.close();
  const seen = faults;
  faults = [];
  deepEqual(seen, []);
});

after(async () => {
  await browser?.close();
  fs.rmSync(scratch, { recursive: true });
});

/** Runs the lines as s.lua, and returns the path of the trace. */
function record(
  lines,
  { files = {}, profile = "node", name = "t.html", clock = "--clock=virtual" } = {},
) {
  const cwd = fs.mkdtempSync(path.join(scratch, "run-"));
  for (const [file, text] of Object.entries({ "s.lua": lines, ...files })) {
    fs.mkdirSync(path.dirname(path.join(cwd, file)), { recursive: true });
    fs.writeFileSync(path.join(cwd, file), text.join("\r\n"));
  }
  const options = [clock, `--profile=${profile}`, `--trace=${name}`, "s.lua"];
  spawnSync(COMMAND, options, { cwd, stdio: "ignore", timeout: 120000 });
  return path.join(cwd, name);
}

async function open(file, width = 1280, height = 800) {
  await page?.close();
  page = await browser.newPage({ viewport: { width, height } });
  page.on("pageerror", (error) => faults.push(error.stack));
  await page.goto(pathToFileURL(file).href);
}

const visit = (lines, options) => open(record(lines, options));
const textOf = async (selector) =>
  (await page.locator(selector).allTextContents()).join("|").trim();
const row = (title) => textOf(`.row:has(> b:text-matches("^${title}")) .job`);
const press = (key) => page.keyboard.press(key);

/** Steps on to the next caption that has `text`. */
async function stepTo(text) {
  const caption = await page.evaluate((wanted) => {
    const [next, caption] = ["next", "caption"].map((id) => document.getElementById(id));
    do next.click();
    while (!caption.textContent.includes(wanted) && !next.disabled);
    return caption.textContent;
  }, text);
  ok(caption.includes(text), `no step says "${text}"`);
  return caption;
}

/** Takes 50 steps, and says what one has cost. */
async function timeOfStep() {
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  for (let i = 0; i < 50; i++) {
    await page.evaluate(() => {
      document.getElementById("next").click();
      return new Promise(requestAnimationFrame);
    });
  }
  const { metrics } = await session.send("Performance.getMetrics");
  const seconds = metrics.find(({ name }) => name === "TaskDuration").value;
  return `a step, with layout and paint: ${(seconds * 20).toFixed(1)} ms of processor time`;
}

test("keys, buttons and the slider step, and a script's text stays text", async () => {
  const lines = ['setTimeout(print, 5, "<img src=x>")', 'nextTick(print, "</script>")'];
  await visit(lines);
  await press("ArrowRight");
  await page.click("#next");
  deepEqual(
    [await textOf("#source .now"), await row("Running"), await row("Ticks"), await row("Timers")],
    [lines[1], "main script", "line 2", "line 1 at 5 ms"],
  );
  await press("ArrowDown");
  await page.click("#job");
  deepEqual(
    [await textOf("#phases .now"), await textOf("#output span.stdout")],
    ["timers", "</script>"],
  );
  await page.click("#job-before");
  equal(await row("Running"), "tick (print) from line 2");
  await press("End");
  equal(await textOf("#output span.stdout"), "</script>\n|<img src=x>");
  await page.locator("#slider").fill("3");
  await page.click("#back");
  equal(await textOf("#count"), "step 2 of 9");
  equal(await page.locator("#output .later").count(), 2);
  equal(await page.locator("img").count(), 0);
});

test("a printed line leads to its job, by search and by click", async () => {
  await visit([
    "for i = 1, 3000 do",
    "  setTimeout(function()",
    '    io.write("item ", i) io.write(" (done)\\n")',
    "  end, i)",
    "end",
  ]);
  await press("Control+f");
  await page.keyboard.type("ITEM 2345 (d");
  equal(await textOf("#matches"), "1 of 1");
  match(await textOf(".clock"), /2345 ms/);
  await page.getByText("item 2340").click();
  match(await textOf(".clock"), /2340 ms/);
  await page.click(".job.running");
  equal(await textOf("#caption"), "The timeout from line 2 runs. Its time has come.");
  await page.getByText("Scheduled by the main script").click();
  equal(await textOf("#caption"), "The timeout from line 2 is due at 2340 ms.");
  await page.goBack();
  match(await textOf("#caption"), /runs/);

  await page.fill("#search", "s.lua:3");
  await press("Enter");
  await press("Enter");
  await press("Shift+Enter");
  equal(await textOf("#matches"), "2 of 6000");
  await page.fill("#search", "nowhere");
  equal(await textOf("#matches"), "0 found");
});

test("the document does not grow with the source, the output or the queues", async (t) => {
  const filler = Array.from({ length: 30000 }, (_, i) => `-- ${i}`);
  await visit([
    ...filler,
    "for i = 1, 10000 do setTimeout(print, i, i) end",
    'for i = 1, 30000 do print("line", i) end',
  ]);
  await page.fill("#search", "line 29990");
  equal(await textOf("#source .now"), 'for i = 1, 30000 do print("line", i) end');
  match(await textOf("#queues"), /and 9970 more/);
  ok((await page.locator("*").count()) < 500);
  await page.locator("#output").evaluate((pane) => pane.scrollTo(0, 0));
  await page.getByText("line\t2\n", { exact: true }).click();
  equal(await textOf("#output .now"), "line\t2");

  await page.fill("#search", "line 29900");
  t.diagnostic(await timeOfStep());
});

const MODULES = {
  "db/init.lua": ["return function(row)", "  return row.name", "end"],
  "ui/init.lua": [
    'local name = require("db")',
    "setTimeout(async(function()",
    "  await(Promise.delay(5))",
    "  print(name(nil))",
    "end), 10)",
  ],
};

test("an error shows its job, line, traceback and what led to it", async () => {
  await visit(['require("ui")', "setTimeout(print, 12)"], { files: MODULES });
  await press("End");
  match(
    await textOf("#caption"),
    /status 1, after an unhandled rejection in .*: db\/init.lua:2: attempt/,
  );
  deepEqual(
    [(await textOf("#file")).slice(-12), await textOf("#source .failed"), await row("Failed")],
    ["/db/init.lua", "return row.name", "resume after await at ui/init.lua:3"],
  );
  await page.locator("#output .place", { hasText: "ui/init.lua:4" }).first().click();
  equal(await textOf("#source .failed"), "print(name(nil))");
  match(await textOf("#trail"), /Scheduled by the timeout from ui\/init.lua:3/);
  await page.locator("#trail .link", { hasText: "timeout from ui/init.lua:2" }).click();
  equal(await page.locator("#source .owner").count(), 4);
  await page.getByText("Scheduled by the main script").click();
  equal(await textOf("#source .now"), "setTimeout(async(function()");
});

test("a cut trace still shows its error", async () => {
  await visit(["for _ = 1, 6000 do await() end", 'setImmediate(require, "ui")'], {
    files: MODULES,
  });
  match(await textOf("#cut"), /cut after 5000 jobs/);
  await page.click("#errors");
  equal(await textOf("#source .failed"), "return row.name");
  match(await textOf("#trail"), /began in the timeout from ui\/init.lua:2/);
  match(await textOf("#output"), /stack traceback/);
});

test("a cut trace still leads to its longest job", async () => {
  await visit(["for _ = 1, 6000 do await() end", 'setTimeout(require("loophost").block, 1, 70)']);
  await page.getByText("Longest job: 70 ms").click();
  match(await textOf("#caption"), /from line 2 is the longest job after the cut/);
});

test("the address keeps the step", async () => {
  await visit(["for i = 1, 100 do print(i) end"]);
  for (let i = 0; i < 12; i++) await press("ArrowRight");
  match(page.url(), /#12$/);
  await page.reload();
  equal(await textOf("#output .now"), "12");
  await stepTo("over");
  await page.waitForURL(/#101$/);
});

test("each handler of a chain has its own line, and a resume is called one", async () => {
  await visit([
    "Promise.resolve()",
    "  :andThen(function() end)",
    "  :catch(function() end)",
    "  :finally(function() end)",
    "async(function()",
    "  await()",
    "end)()",
  ]);
  await stepTo("The handler at line 2 runs");
  await stepTo("The resume after await at line 6 runs: its function goes on");
  await stepTo("runs none of your code");
  await stepTo("The finally handler at line 4 runs");
  equal(await textOf("#source .now"), ":finally(function() end)");
});

test("captions follow the profile, also that of loophost.run", async () => {
  const twoTimers = "for _ = 1, 2 do setTimeout(nextTick, 5, print) end";
  await visit([twoTimers], { profile: "node10" });
  await stepTo("Node 10 keeps ticks and microtasks waiting");
  await stepTo("Node 10 runs ticks only after all due timers of one delay");
  await visit([twoTimers]);
  await stepTo("Ticks go before microtasks");
  equal(await row("Timers"), "line 1 at 5 ms");
  await visit([`require("loophost").run(function() ${twoTimers} end, { profile = "browser" })`]);
  await stepTo("Every microtask runs before the next task");
  equal(await row("Tasks"), "line 1 at 5 ms");
});

test("late timers stand as they will run", async () => {
  await visit([
    'local block = require("loophost").block',
    "setTimeout(print, 10)",
    "setTimeout(print, 12)",
    "block(5) setTimeout(print, 10) block(20)",
  ]);
  match(await stepTo("line 2 runs"), /due at 10 ms, and is 16 ms late/);
  equal(await row("Timers"), "line 4 overdue since 15 ms|line 3 overdue since 12 ms");
});

test("paused work has a row of its own, and a new time afterwards", async () => {
  await visit([
    'local scope = require("loophost").scope()',
    "scope:run(setTimeout, print, 10)",
    "setTimeout(print, 30)",
    "setTimeout(function() scope:run(queueMicrotask, print) scope:pause() end, 4)",
    "setTimeout(function() scope:resume() end, 25)",
  ]);
  await stepTo("Line 4 pauses a scope");
  await stepTo("would run now, but its scope is paused");
  equal(await row("Timers"), "line 5 at 25 ms|line 3 at 30 ms");
  equal(await row("Paused"), "timeout, line 2, 6 ms left|microtask, line 4");
  await stepTo("Line 5 resumes a scope");
  deepEqual(
    [await row("Timers"), await row("Microtasks"), await row("Paused")],
    ["line 3 at 30 ms|line 2 at 31 ms", "line 4", ""],
  );
});

test("a timer's time follows the speed of its scope", async () => {
  await visit([
    'local scope = require("loophost").scope({ name = "slow" })',
    "scope:run(setTimeout, print, 10)",
    "setTimeout(function() scope:setSpeed(0.5) end, 4)",
    "setTimeout(function() scope:pause() end, 6)",
    "setTimeout(function() scope:resume() end, 9)",
    "setTimeout(print, 17)",
  ]);
  await stepTo('Line 3 sets the speed of the scope "slow" to 0.5.');
  match(await row("Timers"), /line 2 at 16 ms\|line 6 at 17 ms$/);
  await stepTo("pauses");
  equal(await row("Paused"), "timeout, line 2, 5 ms left");
  await stepTo("resumes");
  equal(await row("Timers"), "line 6 at 17 ms|line 2 at 19 ms");
  await stepTo("from line 2 runs. Its time has come.");
  match(await textOf(".clock"), / 19 ms/);
});

test("channels, semaphores and events show who woke a waiter", async () => {
  await visit([
    'local lh = require("loophost")',
    "local channel, semaphore, target = lh.channel(), lh.semaphore(1), lh.events()",
    "setTimeout(function() channel:send(1) end, 1)",
    "setTimeout(function() channel:send(2) channel:close() end, 2)",
    "setTimeout(function() target:dispatchEvent('go') end, 3)",
    "async(function() local _ <close> = await(semaphore:acquire()) await(Promise.delay(4)) end)()",
    "await(channel:receive())",
    "for _ in channel:values() do end",
    "await(target:wait('go'))",
    "local _ <close> = await(semaphore:acquire())",
  ]);
  for (const [line, waker, time] of [
    [7, "timeout from line 3", 1],
    [8, "timeout from line 4", 2],
    [9, "timeout from line 5", 3],
    [10, "resume after await at line 6", 4],
  ]) {
    await stepTo(`The resume after await at line ${line} runs: the main script goes on`);
    match(await textOf("#trail"), new RegExp(`(Scheduled by|hand-over · After) the ${waker}$`));
    match(await textOf(".clock"), new RegExp(` ${time} ms`));
  }
});

test("a group's failure leads past its cancel and clean-up to the job that failed", async () => {
  await visit([
    'local lh = require("loophost")',
    "await(lh.group(function()",
    "  local _ <close> = lh.defer(function()",
    "    await(Promise.delay(3))",
    "  end)",
    "  setTimeout(function() error('boom') end, 2)",
    "  await(Promise.delay(100))",
    "end))",
  ]);
  await stepTo("The timeout from line 7 leaves its queue without running.");
  await stepTo("The timeout from line 4 is due at 5 ms.");
  await stepTo("An uncaught error in the timeout from line 6: line 6: boom");
  match(await textOf(".clock"), / 5 ms/);
});

test("search finds captions and source, and a search that is given up moves nothing", async () => {
  await visit(["-- a remark", "setTimeout(print, 5, 'late')", "print('early')"]);
  await press("ArrowRight");
  const start = await textOf("#count");
  await press("/");
  await page.keyboard.type("early");
  equal(await textOf("#output .now"), "early");
  await page.keyboard.type(" bird");
  deepEqual(
    [await textOf("#matches"), await textOf("#count"), await textOf("#output span.stdout")],
    ["0 found", start, ""],
  );
  await page.fill("#search", "time has come");
  match(await textOf("#caption"), /^The timeout \(print\) from line 2 runs/);
  await press("Escape");
  equal(await textOf("#count"), start);

  await press("/");
  await page.keyboard.type("a remark");
  deepEqual([await textOf("#matches"), await textOf("#source .now")], ["1 of 1", "-- a remark"]);
  await page.fill("#search", "time has come");
  await press("Enter");
  await press("Escape");
  match(await textOf("#caption"), /^The timeout \(print\) from line 2 runs/);
});

test("Tab reaches lines and links, and following one keeps the focus", async () => {
  await visit(["setTimeout(function()", "  print('late')", "end, 5)"]);
  await press("End");
  const focused = () => page.evaluate(() => document.activeElement.textContent.trim());
  const tabTo = async (text) => {
    for (let i = 0; i < 30 && (await focused()) !== text; i++) await press("Tab");
    equal(await focused(), text);
  };
  await tabTo("setTimeout(function()");
  await press("Enter");
  match(await textOf("#caption"), /is due at 5 ms/);
  equal(await focused(), "setTimeout(function()");
  await tabTo("late");
  await press("Enter");
  deepEqual([await textOf("#caption"), await focused()], ["Line 2 prints.", "late"]);
  await page.getByText("Scheduled by the main script").focus();
  await press("Enter");
  ok(await page.evaluate(() => document.activeElement.closest("main, #story")));
});

test("a phone shows the whole of the profile's name", async () => {
  await open(record(["print(1)"], { profile: "browser" }), 320, 568);
  equal(await textOf("#profile"), "(browser)");
  const [profile, field] = await Promise.all(
    ["#profile", "#search"].map((id) => page.locator(id).boundingBox()),
  );
  ok(profile.x + profile.width <= field.x);
});

test("the two microtasks of a returned promise are explained", async () => {
  await visit(["async(function() return Promise.resolve(1) end)():andThen(print)"]);
  await stepTo("two extra microtasks, and this is the first");
  await stepTo("This is the second extra microtask");
  await press("ArrowDown");
  match(await textOf("#caption"), /^The handler \(print\)/);
});

test("the strip of time leads to the longest job and the longest wait", async () => {
  await visit([
    'local block = require("loophost").block',
    "setTimeout(block, 10, 30)",
    "setTimeout(function() block(200) print('after') end, 100)",
    "setTimeout(print, 600)",
  ]);
  await page.getByText("Longest job: 200 ms").click();
  match(await textOf("#caption"), /^The timeout from line 3 runs/);
  match(await textOf("#trail"), /takes 200 ms/);
  await stepTo("Line 3 prints");
  match(await textOf(".clock"), / 300 ms/);
  await page.getByText("Longest wait: 300 ms").click();
  equal(await textOf("#caption"), "The loop waits 300 ms, for the timeout (print) from line 4.");
  const { width } = await page.locator("canvas").boundingBox();
  await page.click("canvas", { position: { x: (width * 25) / 600, y: 5 } });
  match(await textOf("#trail"), /takes 30 ms/);
});

const GROUP = [
  'local lh = require("loophost")',
  "local save = async(function()",
  "  local _ <close> = lh.defer(function() await(Promise.delay(5)) end)",
  "  await(Promise.delay(1000))",
  "end)",
  "local function listen(inbox) await(inbox:receive()) end",
  "local function check() await(Promise.delay(20)) error('disk full') end",
  "local group = lh.group(function() save() async(listen)(lh.channel()) async(check)() end)",
];

const linesOf = (title) => textOf(`.row:has(> b:text-matches("^${title}")) p`);

test("functions that wait have a row, and a stop tells why and whose clean-up runs", async () => {
  await visit([...GROUP, "await(group)"]);
  await stepTo("The loop waits 20 ms");
  deepEqual((await linesOf("Waiting")).split("|"), [
    "save line 4 · for Promise.delay(1000), until 1000 ms · in the group from line 8",
    "listen line 6 · for inbox:receive() · in the group from line 8",
    "check line 7 · for Promise.delay(20), until 20 ms · in the group from line 8",
    "main script line 9 · for group",
  ]);
  equal(
    await stepTo("stops the group"),
    "The error at line 7 (disk full) stops the group from line 8. That ends `save` and `listen`.",
  );
  match(await linesOf("Stopped"), /^save line 4 · by the error at line 7 .*\|listen line 6 /);
  await page.getByText("Where it failed").click();
  match(await textOf("#caption"), /^`check` raises an error/);
  await stepTo("`save` is stopped at line 4 by the error at line 7");
  await stepTo("The clean-up of `save` begins, at line 3.");
  match(await textOf("#queues .fn"), /^clean-up of `save`/);
  await stepTo("The loop waits 5 ms");
  match(await linesOf("Stopped"), /^save [^|]*$/);
  match(await linesOf("Waiting"), /clean-up of `save` line 3 · for Promise.delay\(5\)/);
  await stepTo("An uncaught error in `check`");
  equal(await linesOf("Stopped"), "");
});

test("a time-out and a cancel are named as the cause of a stop", async () => {
  await open(record([...GROUP, "pcall(await, group:timeout(10))"]), 390, 844);
  await stepTo(
    "The time-out at line 9 stops the group from line 8. That ends `save`, `listen` and",
  );
  match(await linesOf("Stopped"), /check line 7 · by the time-out at line 9/);
  await visit([
    'local scope = require("loophost").scope({ name = "guard" })',
    "scope:run(async(function() await(Promise.delay(9)) end))",
    "scope:cancel()",
  ]);
  await stepTo('The cancel at line 3 stops the scope "guard". That ends the function at line 2.');
  await visit([
    "local function slow() await(Promise.delay(9)) end",
    "await(Promise.first({ slow, function() await(Promise.delay(1)) end }))",
  ]);
  await stepTo("`slow` is stopped at line 1 by a rival's win in Promise.first");
});

test("a hand-over is told from a stop", async () => {
  await visit([
    'local jobs = require("loophost").channel()',
    "local function work() await(jobs:receive()) end",
    'setTimeout(function() jobs:send("job") end, 5)',
    "await(Promise.first({ work, function() await(Promise.delay(9)) end }))",
  ]);
  await stepTo("The hand-over gives");
  await stepTo("The resume of `work` at line 2 runs");
  await stepTo("The stop has its turn");
  await press("ArrowRight");
  match(await textOf("#caption"), /^A rival's win/);
});

test("a server's handler and a fetch have the script's own lines", async () => {
  await visit([
    'local http = require("loophost.http")',
    'local server <close> = await(http.serve("127.0.0.1", 0, function()',
    '  return await(Promise.delay(50, "hi"))',
    "end))",
    'await(await(http.fetch(("http://%s:%d"):format(server:address()))):text())',
  ]);
  await stepTo("The function at line 3 waits at line 3");
  match(await row("In flight"), /fetch, line 5/);
  ok(!(await row("In flight")).includes("fetch, line 2"));
});

test("I/O has a row and a name, and a wait for it is no part of the main script", async () => {
  await visit(['await(require("loophost.process").run({ "sleep", "0.08" }))'], {
    clock: "--clock=real",
  });
  await page.click("#longest-wait");
  match(await textOf("#caption"), /^The loop waits .* In flight: .*child process from line 1/);
  equal(await row("Running"), "");
  match(await row("In flight"), /child process, line 1/);
  match(await linesOf("Waiting"), /^main script line 1 · for require/);
  await stepTo("The I/O result (child process) from line 1 is delivered");
});

test("a failure is followed by its identity, among others with the same text", async () => {
  await visit([
    "local fail = async(function(ms) await(Promise.delay(ms)) error('no') end)",
    "local a, b = fail(10), fail(20)",
    "await(Promise.allSettled({ a, b }))",
    "await(a)",
  ]);
  await page.click("#errors");
  await page.getByText("Where it failed").click();
  match(await textOf(".clock"), / 10 ms/);
});

test("a race's page tells its story, marks the late reply, and leads to the assertion", async () => {
  const scenario = [
    'local spec, lu = require("loophost.spec"), require("luaunit")',
    "local function scenario()",
    "  local stored, cached = 'old', nil",
    "  local function invalidate() stored, cached = 'new', nil print('once') end",
    "  local get = async(function() cached = cached or await(spec.anytime(stored)) return cached end)",
    "  setTimeout(invalidate, 50)",
    "  await(Promise.all({ get(), Promise.delay(100) }))",
    "  lu.assertEquals(await(get()), 'new')",
    "end",
  ];
  const byRunner = "function testIt() spec.check(scenario) end os.exit(lu.LuaUnit.run())";
  for (const last of ["spec.check(scenario)", byRunner]) {
    await visit([...scenario, last], { clock: "--replay=v2n4-3.1" });
    match(await textOf("#errors"), /^Error: s.lua:8/);
    await page.click("#race");
    match(await textOf("#caption"), /reply \(old\) from line 5 arrives.*came after `invalidate`/);
    await press("ArrowLeft");
    equal(await textOf(".job.marked"), "reply (old)");
    await page.click("#errors");
    equal(await textOf("#source .failed"), scenario[7].trim());
    match(await textOf("#output"), /It fails after 1 departure/);
    await page.fill("#search", "Line 4 prints");
    equal(await textOf("#matches"), "1 of 1");
  }
});

test("a syntax error and an exit status are shown", async () => {
  await visit(["print(1)", "x = = 1"]);
  match(await textOf("#caption"), /^A syntax error: line 2: unexpected symbol/);
  equal(await textOf("#source .failed"), "x = = 1");
  await visit(["os.exit(3)"]);
  await page.getByText("Exit status 3").click();
  equal(await textOf("#caption"), "The run is over, with exit status 3.");
});

test("a step takes little time in the largest page", async (t) => {
  await visit([
    "local wait = async(function(ms) await(Promise.delay(ms)) print(ms) end)",
    "for i = 1, 13000 do wait(i) end",
  ]);
  await page.fill("#search", "the loop waits");
  match(await textOf("#waits"), /and 12970 more/);
  t.diagnostic(await timeOfStep());
});

test("DevTools shows a track for each async function of a JSON trace", async () => {
  const file = record([...GROUP, "pcall(await, group)"], { name: "t.json" });
  page = await browser.newPage();
  await page.goto("devtools://devtools/bundled/devtools_app.html");
  const spans = await page.evaluate(
    async (text) => {
      const Trace = await import("./models/trace/trace.js");
      const model = Trace.TraceModel.Model.createWithAllHandlers();
      await model.parse(JSON.parse(text).traceEvents);
      const { performanceMeasures } = model.parsedTrace().data.UserTimings;
      return performanceMeasures.map(({ name, dur }) => `${name} ${Math.round(dur / 1000)}`);
    },
    fs.readFileSync(file, "utf8"),
  );
  for (const span of ["save 25", "check 20", "clean-up of save 5", "awaits inbox:receive() 20"])
    ok(spans.includes(span), `${span} in ${spans}`);
});

test("mocked replies stand in the order of a replayed schedule", async () => {
  await visit([
    'local spec = require("loophost.spec")',
    "spec.async(function()",
    "  await(Promise.all({ spec.anytime('old'), spec.anytime('new') }))",
    "end, { replay = 'v2n4-1.1' })()",
  ]);
  await stepTo("The mocked reply (new) from line 3 joins");
  equal(await row("Poll"), "reply (new)|reply (old)");
  await stepTo("The mocked reply (new) from line 3 arrives.");
  match(await textOf(".clock"), /^scenario/);
});

test("in the recorded programs, each job that runs stood first in its row", async () => {
  for (const profile of ["node", "node10", "browser"]) {
    for (const number of ["01", "02", "03"]) {
      const source = fs.readFileSync(`spec/ordering/recorded/${profile}_${number}.lua`, "utf8");
      await visit(source.split("\n"), { profile });
      const { jobs, wrong } = await page.evaluate(() => {
        const byId = (id) => document.getElementById(id);
        const seen = { jobs: 0, wrong: [] };
        for (byId("job").click(); !byId("job").disabled; byId("job").click(), seen.jobs++) {
          const name = [...document.querySelectorAll(".running")].at(-1).textContent;
          const caption = byId("caption").textContent;
          byId("back").click();
          const firsts = [...document.querySelectorAll(".job:first-child")];
          const wasFirst = firsts.some((chip) => chip.title.startsWith(`${name}\n`));
          if (!wasFirst || /undefined|NaN/.test(caption)) seen.wrong.push(caption);
          byId("next").click();
        }
        return seen;
      });
      ok(jobs > 5);
      deepEqual(wrong, [], `${profile}_${number}`);
    }
  }
});

test("every size shows the buttons and all that they change", async () => {
  const long = `${"a-long-folder-name/".repeat(9)}module.lua`;
  const file = record([`dofile("${long}")`], {
    files: { [long]: [`print("${"x".repeat(300)}")`, "setTimeout(error, 1, ('e'):rep(300))"] },
  });
  for (const size of [
    [1920, 1080],
    [1366, 625],
    [844, 390],
    [667, 375],
    [390, 844],
    [320, 568],
  ]) {
    await open(file, ...size);
    await page.click("#errors");
    const boxes = await page.evaluate(() =>
      [...document.querySelectorAll("nav > *, form > :not(output), #caption, .pane, #queues")].map(
        (element) => ({ id: element.id, ...element.getBoundingClientRect().toJSON() }),
      ),
    );
    for (const { id, left, top, right, bottom, height } of boxes) {
      ok(left >= 0 && top >= 0 && right <= size[0] && bottom <= size[1], `${id} at ${size}`);
      if (["source", "output", "queues"].includes(id)) ok(height >= 40, `${id} at ${size}`);
    }
    const [find, first] = ["match-next", "first"].map((id) => boxes.find((box) => box.id === id));
    ok(find.right <= first.left || find.bottom <= first.top, `overlap at ${size}`);
    const scrolled = await page.evaluate(() => {
      const { scrollWidth, scrollHeight } = document.documentElement;
      return [scrollWidth, scrollHeight];
    });
    deepEqual(scrolled, size);
  }
});

test("the page of a killed run works as far as it goes", async () => {
  const file = record(["for i = 1, 9 do print(i) end"]);
  const whole = fs.readFileSync(file, "utf8");
  fs.writeFileSync(file, whole.slice(0, whole.indexOf('"text":"7')));
  await open(file);
  await press("End");
  match(await textOf("#caption"), /breaks off here/);
  equal(await page.locator("#output .stdout").count(), 6);
});

test("DevTools' trace engine finds every job of a JSON trace", async () => {
  const file = record(
    [
      'setTimeout(function() nextTick(print, "é") end, 3)',
      "clearTimeout(setTimeout(print))",
      "setTimeout(error, 9)",
    ],
    { name: "t.json" },
  );
  page = await browser.newPage();
  await page.goto("devtools://devtools/bundled/devtools_app.html");
  const threads = await page.evaluate(
    async (text) => {
      const Trace = await import("./models/trace/trace.js");
      const model = Trace.TraceModel.Model.createWithAllHandlers();
      await model.parse(JSON.parse(text).traceEvents);
      return Trace.Handlers.Threads.threadsInTrace(model.parsedTrace().data).map((thread) => ({
        name: thread.name,
        slices: thread.entries.filter((entry) => entry.dur > 0).map((entry) => entry.name),
      }));
    },
    fs.readFileSync(file, "utf8"),
  );
  const slices = ["main script", "timeout", "tick", "timeout"];
  deepEqual(threads, [{ name: "loop", slices: slices.toSpliced(1, 0, "clear timeout") }]);
});
