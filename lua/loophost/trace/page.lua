-- The page of --trace=FILE.html, before and after its data. All of a script's text reaches it
-- through textContent.
local page = {}

page.head = [==[
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>loophost trace</title>
<style>
:root { color-scheme: light dark; --back: #f4f5f7; --panel: #fff; --ink: #1d2330; --dim: #667085;
  --rule: #d9dde5; --now: #ffe9a3; --error: #c0262d;
  --mono: ui-monospace, Menlo, Consolas, monospace }
@media (prefers-color-scheme: dark) { :root { --back: #14171d; --panel: #1d222b; --ink: #e6e9ef;
  --dim: #98a2b3; --rule: #333b49; --now: #5c4a12; --error: #ff8d8d } }
.script { --hue: #667085 } .tick { --hue: #c4320a } .microtask { --hue: #8641e0 }
.rejection { --hue: #c11574 } .timeout, .interval { --hue: #1570ef } .immediate { --hue: #07875a }
.pending, .poll, .close { --hue: #0e7d96 } .frame { --hue: #a16207 }
* { box-sizing: border-box }
[hidden] { display: none !important }
body { margin: 0; height: 100vh; padding: 12px 16px; display: flex; flex-direction: column;
  gap: 10px; background: var(--back); color: var(--ink); font: 15px/1.4 system-ui, sans-serif }
header, #phases { display: flex; align-items: center; gap: 6px }
h1 { margin: 0 10px 0 0; font-size: 17px; overflow-wrap: anywhere }
h2 { margin: 0 0 6px; color: var(--dim); font-size: 13px; font-weight: 600 }
button { padding: 5px 11px; border: 1px solid var(--rule); border-radius: 6px; font: inherit;
  background: var(--panel); color: inherit; cursor: pointer; white-space: nowrap }
button:disabled { opacity: .4; cursor: default }
#slider { flex: 1; min-width: 60px }
#count, #clock { color: var(--dim); white-space: nowrap; font-variant-numeric: tabular-nums }
#clock { margin-left: auto }
#cut { margin: 0; color: var(--error) }
#caption { margin: 0; min-height: 2.8em; display: flex; align-items: center; font-size: 17px;
  padding: 4px 12px; border-left: 5px solid var(--hue); overflow-wrap: anywhere }
main { flex: 1; min-height: 0; display: grid; gap: 10px; grid-template: auto 1fr / 1fr 1fr }
section, #caption { background: var(--panel); border-radius: 8px }
section { padding: 10px 12px; min-width: 0; min-height: 0; display: flex; flex-direction: column }
main > :first-child { grid-row: span 2 }
#source, #output { flex: 1; margin: 0; overflow: auto; font: 14px/1.55 var(--mono); tab-size: 4 }
#source div { padding-left: 3.6em; text-indent: -3.6em; border-left: 4px solid transparent }
#source div, #output { white-space: pre-wrap; overflow-wrap: anywhere }
#source div::before { content: attr(data-line); display: inline-block; width: 2.6em;
  margin-right: 1em; text-indent: 0; text-align: right; color: var(--dim) }
#source .owner { border-color: var(--hue) }
#source .now, #output .now { background: var(--now) }
#output .error { color: var(--error) }
#phases { flex-wrap: wrap; margin-bottom: 6px; gap: 2px }
#phases span { padding: 2px 8px; border-radius: 12px; color: var(--dim); font-size: 14px }
#phases .now { background: var(--ink); color: var(--panel) }
.row { display: flex; align-items: center; min-height: 39px; border-top: 1px solid var(--rule) }
.row b { flex: 0 0 auto; min-width: 7em; font-weight: 600; font-size: 14px }
.row div { display: flex; gap: 5px; min-width: 0; overflow-x: auto; padding: 5px 4px;
  color: var(--dim); white-space: nowrap; align-items: center }
.job { padding: 2px 8px; border: 1.5px solid var(--hue); border-radius: 6px; color: var(--ink);
  font: 13px/1.5 var(--mono); background: color-mix(in srgb, var(--hue) 13%, transparent) }
.job.now { outline: 3px solid var(--now) }
.row:first-child .job { background: var(--hue); color: #fff }
footer { color: var(--dim); font-size: 13px }
@media (max-width: 800px) { body { height: auto } header { flex-wrap: wrap }
  main { display: flex; flex-direction: column } #source, #output { flex: auto; max-height: 40vh } }
</style>
<header>
<h1 id="title"></h1>
<button id="first" title="Home">Start</button>
<button id="back" title="Left arrow">&larr; Back</button>
<button id="next" title="Right arrow">Step &rarr;</button>
<button id="job" title="Down arrow">Next job</button>
<button id="last" title="End">End</button>
<input id="slider" type="range" min="0" value="0" aria-label="Step">
<span id="count"></span>
</header>
<p id="cut" hidden></p>
<p id="caption" aria-live="polite"></p>
<main>
<section><h2 id="file"></h2><div id="source"></div></section>
<section><div id="phases"></div><div id="queues"></div></section>
<section><h2>Output</h2><pre id="output"></pre></section>
</main>
<footer>&larr; &rarr; step &middot; &uarr; &darr; job by job &middot; Home, End.
The bar marks the line that scheduled the running job. A queue runs from the left.</footer>
<script id="data" type="application/json">]==]

page.tail = [==[
</script>
<script>
"use strict";
const $ = id => document.getElementById(id);
const make = (tag, className, textContent) =>
  Object.assign(document.createElement(tag), { className, textContent });
const data = JSON.parse($("data").textContent), sources = new Map(data.sources);
const main = data.sources[0][0], browser = data.profile === "browser", MOST_SHOWN = 30;
const baseName = path => path.slice(path.lastIndexOf("/") + 1);
const ms = time => +time.toFixed(1) + " ms";

// The rows, in the order in which the loop looks at them. A row that is never used may be left out.
const ROWS = [
  ["Ticks", ["tick"], !browser], ["Microtasks", ["microtask"], true], ["Rejections", ["rejection"]],
  browser ? ["Tasks", ["timeout", "interval", "immediate"], true]
          : ["Timers", ["timeout", "interval"], true],
  ["Pending I/O", ["pending"]], ["Poll", ["poll"]],
  ["Immediates", browser ? [] : ["immediate"], !browser],
  ["Close", ["close"]], ["Frame", ["frame"]]
];
const PHASES = browser ? ["main", "task", "frame"]
                       : ["main", "timers", "pending", "poll", "check", "close", "frame"];
const WHY = {
  tick: "Ticks run first, as soon as a callback has returned.",
  microtask: browser ? "Every microtask runs before the next task."
                     : "Microtasks run after the ticks, and before the loop goes on.",
  rejection: "No tick or microtask is left, so the loop looks whether it has got a handler.",
  timeout: "Its time has come.", interval: "Its time has come.",
  immediate: browser ? "It is the oldest task that is due."
                     : "Immediates run in the check phase, after timers and I/O.",
  pending: "Its result was known when it was asked for.", poll: "Its result has come from outside.",
  close: "Its handle was closed in this turn.", frame: "A frame has begun."
};

// Each step has all that the page shows but the queues, which follow from the jobs' spans.
const steps = [], jobs = [], printed = [], waiting = new Map(), script = { queue: "script" };
let state = { stack: [script], time: 0, turn: 0, phase: "main" };
for (const [origin, kind, ...rest] of [...data.steps, [null, "end"]]) {
  const [, file, line] = /^([^]*):(\d+)$/.exec(origin) || [];
  const [time, id, queue, turn, phase, due] = rest;
  let job = waiting.get(id) || { queue, file, line };
  if (kind === "output" || kind === "error")
    printed.push({ kind, text: rest[0], at: steps.length });
  else if (kind === "end") state = data.cut ? state : { ...state, stack: [], phase: null };
  else if (kind !== "start") state = { ...state, time, turn, phase };
  if (kind === "schedule") {
    job = { queue, file, line, due, from: steps.length, to: Infinity };
    waiting.set(id, job);
    jobs.push(job);
  } else if (kind === "run" || kind === "drop") {
    if (kind === "run" && state.stack[0] === script) {
      state = { ...state, stack: [] };
      steps.push({ ...steps.at(-1), stack: [], kind: "returned", job: script, line: null });
    }
    job.to = steps.length;
    waiting.delete(id);
    if (kind === "run") state = { ...state, stack: [...state.stack, job] };
  } else if (kind === "finish") {
    state = { ...state, stack: state.stack.slice(0, -1) };
    continue;
  }
  steps.push({ ...state, kind, job, file, line });
}

const place = ({ file, line }) => file === main ? "line " + line : baseName(file) + ":" + line;
const NOUNS = { pending: "I/O result", poll: "I/O result", close: "close callback",
                frame: "frame callback", rejection: "rejection check" };
const name = job => (NOUNS[job.queue] || job.queue) + (job.line ? " from " + place(job) : "");

function caption({ kind, job, ...step }) {
  const running = step.stack.at(-1) || script;
  const who = step.line ? place(step).replace(/^line/, "Line")
                        : running === script ? "The script" : "The " + name(running);
  switch (kind) {
  case "start": return "The main script starts. Nothing else runs until it ends or awaits.";
  case "returned": return "The main script has ended, or awaits. The loop takes over.";
  case "schedule":
    if (job.queue === "tick" && running.queue === "microtask")
      return `The ${name(job)} joins its queue. It must wait until every microtask has run.`;
    return `The ${name(job)} ` +
      (job.due === null ? "joins its queue." : `is due at ${ms(job.due)}.`);
  case "run": return `The ${name(job)} runs. ${WHY[job.queue]}`;
  case "drop": return `The ${name(job)} leaves its queue without running.`;
  case "output": return who + " prints.";
  case "error": return who + " writes to standard error.";
  default: return data.cut ? "The trace was cut here." : "The run is over.";
  }
}

function chip(job, isNew) {
  const due = job.due == null || job.queue === "immediate" ? "" : " at " + ms(job.due);
  const kind = browser && job.queue === "immediate" ? "immediate, " : "";
  const text = (job.line ? kind + place(job) : NOUNS[job.queue] || job.queue) + due;
  const element = make("span", `job ${job.queue}${isNew ? " now" : ""}`, text);
  element.title = (sources.get(job.file) || "").split("\n", +job.line)[job.line - 1] || "";
  return element;
}

function row(title, chips) {
  const element = make("div", "row"), list = make("div");
  list.append(...chips);
  element.append(make("b", "", title), list);
  return element;
}

function showQueues(step) {
  const live = jobs.filter(job => job.from <= at && at < job.to);
  const running = step.stack.map(job =>
    make("span", "job " + job.queue, job === script ? "main script" : name(job)));
  $("queues").replaceChildren(row("Running", running));
  for (const [title, queues, always] of ROWS) {
    if (!always && !jobs.some(job => queues.includes(job.queue))) continue;
    const own = live.filter(job => queues.includes(job.queue));
    own.sort((a, b) => (a.due ?? Infinity) - (b.due ?? Infinity) || 0);
    const chips = own.slice(0, MOST_SHOWN).map(job => chip(job, job.from === at));
    if (own.length > MOST_SHOWN) chips.push(`and ${own.length - MOST_SHOWN} more`);
    $("queues").append(row(own.length > 2 ? `${title} (${own.length})` : title, chips));
  }
  const phase = step.phase && (PHASES.includes(step.phase) ? step.phase : "task");
  $("phases").replaceChildren(
    ...PHASES.map(each => make("span", each === phase ? "now" : "", each)),
    Object.assign(make("div", "", `turn ${step.turn} \u00b7 ${ms(step.time)}`), { id: "clock" }));
}

let shownFile, marked = [];
function showSource(step) {
  const owner = step.stack.at(-1) || {}, file = (step.line ? step.file : owner.file) || main;
  if (file !== shownFile) {
    const text = sources.get(shownFile = file) ?? "(the source could not be read)";
    $("file").textContent = file;
    $("source").replaceChildren();
    text.replace(/^\ufeff|\r?\n$/g, "").split(/\r\n|\n\r|\n|\r/).forEach((line, i) => {
      $("source").appendChild(make("div", "", line)).dataset.line = i + 1;
    });
  }
  for (const element of marked) element.className = "";
  const lineOf = thing => thing.file === file && $("source").children[thing.line - 1];
  marked = [lineOf(step), lineOf(owner)].filter(Boolean);
  if (lineOf(owner)) lineOf(owner).classList.add("owner", owner.queue);
  if (lineOf(step)) lineOf(step).classList.add("now");
  marked[0]?.scrollIntoView({ block: "nearest" });
}

let at;
function show(wanted) {
  at = Math.max(0, Math.min(steps.length - 1, wanted || 0));
  const step = steps[at], hasJob = ["schedule", "run", "drop"].includes(step.kind);
  $("slider").value = at;
  $("count").textContent = `step ${at} of ${steps.length - 1}`;
  $("first").disabled = $("back").disabled = at === 0;
  $("next").disabled = $("job").disabled = $("last").disabled = at === steps.length - 1;
  $("caption").textContent = caption(step);
  $("caption").className = (hasJob ? step.job : step.stack.at(-1) || script).queue;
  showQueues(step);
  showSource(step);
  $("output").replaceChildren();
  for (const piece of printed.filter(piece => piece.at <= at))
    $("output").append(make("span", piece.kind + (piece.at === at ? " now" : ""), piece.text));
  $("output").scrollTop = $("output").scrollHeight;
}

function jump(direction) {
  let to = at + direction;
  while (steps[to] && steps[to].kind !== "run") to += direction;
  show(to);
}

const KEYS = {
  ArrowLeft: $("back").onclick = () => show(at - 1),
  ArrowRight: $("next").onclick = () => show(at + 1),
  ArrowUp: () => jump(-1),
  ArrowDown: $("job").onclick = () => jump(1),
  Home: $("first").onclick = () => show(0),
  End: $("last").onclick = () => show(Infinity)
};
onkeydown = event => {
  if (!KEYS[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
$("slider").max = steps.length - 1;
$("slider").oninput = () => show(+$("slider").value);
document.title = $("title").textContent = `${baseName(main)} (${data.profile})`;
$("cut").hidden = !data.cut;
$("cut").textContent = `This trace was cut after ${data.cut}. A .json trace has no limit.`;
(onhashchange = () => show(parseInt(location.hash.slice(1))))();
</script>
</html>
]==]

return page
