// The whole run as one strip of time: a bar for each job that took any, and a gap for each wait.
import { make } from "./pane.js";
import { jobName, milliseconds } from "./words.js";

const LEAST_SHOWN = 1000; // microseconds
const REACH = 4; // pixels by which a click may miss a thin bar

const length = (span) => span.to - span.from;
const longest = (spans) => spans.reduce((a, b) => (a && length(a) >= length(b) ? a : b), undefined);

export class Strip {
  /** `leap(index)` goes to a step. */
  constructor(element, trace, leap) {
    this.trace = trace;
    this.canvas = element.querySelector("canvas");
    this.cursor = element.querySelector("i");
    const job = trace.longestJob?.took >= LEAST_SHOWN && trace.longestJob;
    element.hidden = trace.elapsed < LEAST_SHOWN && !job;
    const wait = longest(trace.spans.filter((span) => span.isWait));
    const addLink = (id, text, index) => {
      const onclick = () => leap(index);
      element.append(Object.assign(make("button", "link", text), { id, type: "button", onclick }));
    };
    if (job) addLink("longest-job", `Longest job: ${milliseconds(job.took)}`, job.ranAt);
    if (wait) addLink("longest-wait", `Longest wait: ${milliseconds(length(wait))}`, wait.at);

    this.canvas.onclick = (event) => {
      const span = this.#spanAt(event.offsetX);
      if (span) leap(span.at);
    };
    this.canvas.onpointermove = (event) => {
      const span = this.#spanAt(event.offsetX);
      const name = span?.job ? jobName(trace, span.job) : "wait";
      this.canvas.title = span ? `${name}: ${milliseconds(span.job?.took ?? length(span))}` : "";
    };
  }

  /** The longest job near `x`, or else the wait there. */
  #spanAt(x) {
    const time = (at) => (at / this.width) * this.trace.elapsed;
    const isWithin = (span, reach) => span.from <= time(x + reach) && time(x - reach) <= span.to;
    const { spans } = this.trace;
    const job = longest(spans.filter((span) => span.job && isWithin(span, REACH)));
    return job ?? spans.find((span) => isWithin(span, 0));
  }

  /** Call it first, and when the strip's width has changed. */
  draw() {
    const { canvas, trace } = this;
    this.width = canvas.clientWidth;
    Object.assign(canvas, { width: this.width * devicePixelRatio, height: 1 });
    const context = canvas.getContext("2d");
    const scale = canvas.width / trace.elapsed;
    const hues = new Map();
    for (const span of trace.spans.filter((each) => each.job)) {
      const { queue } = span.job;
      if (!hues.has(queue)) {
        canvas.className = queue; // page.css has the colours
        hues.set(queue, getComputedStyle(canvas).getPropertyValue("--hue"));
      }
      context.fillStyle = hues.get(queue);
      context.fillRect(span.from * scale, 0, Math.max(1, length(span) * scale), 1);
    }
  }

  point(step) {
    this.cursor.style.translate = `${(step.elapsed / this.trace.elapsed) * this.width}px`;
  }
}
