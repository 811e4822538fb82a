// A scrolling text of any length. It wraps the lines itself, into rows of one height, and only the
// rows in sight are in the document.

const SPARE_ROWS = 8;
const TAB_COLUMNS = 4; // as in page.css

/** All of a script's text reaches the page through this function, so it stays text. */
export function make(tag, className = "", textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

/** Makes an element work as a link for the keyboard too. `key` names it across redraws. */
export function makeLink(element, key, action) {
  Object.assign(element, { tabIndex: 0, role: "link" }).dataset.key = key;
  // A click that ends a selection is not for us.
  element.onclick = () => getSelection().isCollapsed && action();
  element.onkeydown = (event) => {
    if (event.key === "Enter") action();
  };
}

/** If `redraw` removes or disables what has the focus, that goes to its successor, or the caption. */
export function keepFocus(redraw) {
  const focused = document.activeElement;
  redraw();
  if (focused.isConnected && !focused.disabled) return;
  const { key } = focused.dataset;
  const successor = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  (successor || document.getElementById("story")).focus({ preventScroll: true });
}

/** Shows a control character by its picture. */
const visible = (text) =>
  text.replace(/[^\t\n -\u{10ffff}]/gu, (char) => String.fromCharCode(0x2400 + char.charCodeAt(0)));

/** Returns rows of parts, each part a stretch of one piece; and the first row of each piece. */
function wrap(pieces, columns) {
  const rows = [[]];
  const firstRows = new Map();
  let column = 0;
  for (const piece of pieces) {
    const text = visible(piece.text.replaceAll("\r\n", "\n"));
    let start = 0;
    let afterSpace = 0;
    const addPart = (end) => {
      if (!firstRows.has(piece)) firstRows.set(piece, rows.length - 1);
      rows.at(-1).push({ piece, text: text.slice(start, end) });
      start = end;
    };
    for (let at = 0; at < text.length; at++) {
      const char = text[at];
      const isSecondHalf = char >= "\udc00" && char <= "\udfff";
      if (char === "\n" || (column >= columns && !isSecondHalf)) {
        const breaksAtSpace = char !== "\n" && afterSpace > start + columns / 2;
        const end = char === "\n" ? at + 1 : breaksAtSpace ? afterSpace : at;
        if (end > start) addPart(end);
        rows.push([]);
        column = 0;
        at = end - 1;
      } else if (char === "\t") {
        column += TAB_COLUMNS - (column % TAB_COLUMNS);
      } else {
        column += char >= "\u2e80" && !isSecondHalf ? 2 : 1;
        if (char === " ") afterSpace = at + 1;
      }
    }
    if (start < text.length) addPart(text.length);
  }
  if (!rows.at(-1).length) rows.pop();
  return { rows, firstRows };
}

export class Pane {
  #layouts = new Map();
  #layout = { rows: [] };
  #count = 0;

  /** `makeRow(parts, startsPiece)` returns a row's element; `margin` is the columns that it adds. */
  constructor(element, margin, makeRow) {
    this.element = element;
    this.margin = margin;
    this.makeRow = makeRow;
    this.sheet = element.appendChild(make("div"));
    this.window = this.sheet.appendChild(make("div", "window"));
    this.ruler = element.appendChild(make("span", "ruler", "0".repeat(100)));
    element.onscroll = () => keepFocus(() => this.#draw(false));
  }

  /** Call it first, and when the pane's size has changed. */
  measure() {
    const ruler = this.ruler.getBoundingClientRect();
    const fitting = Math.floor((this.element.clientWidth * 100) / ruler.width) - this.margin;
    if (Math.max(fitting, 10) !== this.columns) this.#layouts.clear();
    this.columns = Math.max(fitting, 10);
    this.rowHeight = ruler.height;
  }

  /** Shows the `pieces` before `end`, and scrolls to the rows from `first` to `last`. */
  show(pieces, { end, first, last = first }) {
    if (!this.#layouts.has(pieces)) this.#layouts.set(pieces, wrap(pieces, this.columns));
    this.#layout = this.#layouts.get(pieces);
    const { rows, firstRows } = this.#layout;
    const endRow = firstRows.get(end) ?? rows.length;
    this.#count = endRow + (rows[endRow] && rows[endRow][0].piece !== end ? 1 : 0);
    this.sheet.style.height = `${this.#count * this.rowHeight}px`;
    if (firstRows.has(first)) {
      let bottom = firstRows.get(last) + 1;
      while (rows[bottom]?.[0].piece === last) bottom++;
      this.#reveal(firstRows.get(first) * this.rowHeight, bottom * this.rowHeight);
    } else if (!first) {
      this.element.scrollTop = 0;
    }
    this.#draw(true);
  }

  #reveal(top, bottom) {
    const { scrollTop, clientHeight } = this.element;
    if (top >= scrollTop && bottom <= scrollTop + clientHeight) return;
    this.element.scrollTop = top - Math.max(0, (clientHeight - (bottom - top)) / 2);
  }

  #draw(hasChanged) {
    const { rows, firstRows } = this.#layout;
    const top = Math.floor(this.element.scrollTop / this.rowHeight);
    const bottom = Math.min(
      this.#count,
      top + Math.ceil(this.element.clientHeight / this.rowHeight) + 1,
    );
    if (!hasChanged && top >= this.from && bottom <= this.to) return;
    this.from = Math.max(0, top - SPARE_ROWS);
    this.to = Math.min(this.#count, bottom + SPARE_ROWS);
    const elements = rows
      .slice(this.from, this.to)
      .map((parts, i) => this.makeRow(parts, firstRows.get(parts[0].piece) === this.from + i));
    this.window.style.top = `${this.from * this.rowHeight}px`;
    this.window.replaceChildren(...elements);
  }
}
