"use strict";

const ROW_HEIGHT = 24;
const ROWS_DRAWN = 60;
const MARGIN = { left: 76, right: 8, top: 20, bottom: 6 };

const FORMATS = {
  count: (value) => value.toLocaleString("en"),
  real: (value) => {
    const plain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e6);
    if (!plain) return value.toExponential(1);
    return Math.abs(value) >= 100 ? FORMATS.count(Math.round(value)) : String(Number(value.toPrecision(3)));
  },
  bytes: (value) => {
    if (value < 1024) return `${Math.round(value)} B`;
    const [unit, name] = value < 10 * 2 ** 20 ? [2 ** 10, "KiB"] : [2 ** 20, "MiB"];
    return `${(Math.ceil((value * 10) / unit) / 10).toLocaleString("en")} ${name}`;
  },
};

const format = (value, unit) => (typeof value === "number" ? FORMATS[unit](value) : (value ?? ""));
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// A vertical axis: where each value lies, from 0 at the bottom to 1 at the top, and the values to mark.
function linearAxis(highest, unit) {
  const quarter = (highest || 1) / 4;
  const decade = 10 ** Math.floor(Math.log10(quarter));
  const step = unit === "bytes" ? 2 ** Math.ceil(Math.log2(quarter)) : Math.ceil(quarter / decade) * decade;
  const top = (highest || 1) * 1.04;
  return { place: (value) => value / top, ticks: Array.from({ length: top / step + 1 }, (_, n) => n * step) };
}

function logarithmicAxis(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  if (!powers.length) return linearAxis(0, "real");
  const high = Math.floor(powers.reduce((a, b) => Math.max(a, b))) + 1;
  const low = Math.max(Math.ceil(powers.reduce((a, b) => Math.min(a, b))) - 1, high - 12);
  const step = Math.ceil((high - low) / 5);
  return {
    place: (value) => Math.max((Math.log10(value) - low) / (high - low), 0),
    ticks: Array.from({ length: (high - low) / step + 1 }, (_, n) => 10 ** (high - n * step)),
  };
}

// Draws the axis and the limit around what `paint` draws. `describe` tells what lies under the pointer.
function chart(figure, { title, unit, limit }, axis, paint, describe) {
  const canvas = add(figure, "canvas", { role: "img", ariaLabel: title });
  const readout = add(figure.firstElementChild, "output");
  const width = () => canvas.clientWidth - MARGIN.left - MARGIN.right;
  const height = () => canvas.clientHeight - MARGIN.top - MARGIN.bottom;
  const x = (share) => MARGIN.left + share * width();
  const y = (value) => MARGIN.top + (1 - axis.place(value)) * height();

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
    for (const tick of axis.ticks) {
      pen.fillStyle = colour("rule");
      pen.fillRect(x(0), Math.round(y(tick)), width(), 1);
      pen.fillStyle = colour("faint");
      pen.fillText(format(tick, unit), x(0) - 8, y(tick));
    }
    paint(pen, x, y);
    if (limit && axis.place(limit[1]) <= 1) {
      Object.assign(pen, { fillStyle: colour("bad"), textAlign: "right", globalAlpha: 1 });
      pen.fillRect(x(0), y(limit[1]) - 1, width(), 2);
      pen.fillText(`${limit[0]}: ${format(limit[1], unit)}`, x(1), y(limit[1]) - 10);
    }
  }

  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  canvas.addEventListener("pointerleave", () => (readout.value = ""));
  canvas.addEventListener("pointermove", (event) => {
    const across = (event.offsetX - MARGIN.left) / width();
    readout.value = across < 0 || across >= 1 ? "" : describe(across, 1 - (event.offsetY - MARGIN.top) / height());
  });
}

// A limit far above all values is left out, or they would be a flat line beneath it.
const topOf = (highest, limit) => (limit && limit[1] < 4 * highest ? Math.max(highest, limit[1]) : highest);

function lines(figure, widget) {
  const series = Object.entries(widget.series).filter(([, points]) => points.length);
  const values = series.flatMap(([, points]) => points.map((point) => point[1])).filter(Number.isFinite);
  const axis = widget.logarithmic
    ? logarithmicAxis(widget.limit ? [...values, widget.limit[1]] : values)
    : linearAxis(topOf(largest(values), widget.limit), widget.unit);

  function paint(pen, x, y) {
    series.forEach(([name, points], index) => {
      const ink = colour(index === series.length - 1 ? "main" : "other");
      const outline = new Path2D();
      Object.assign(pen, { fillStyle: colour("bad"), strokeStyle: ink, lineWidth: 1.5, textAlign: "left" });
      points.forEach(([, value], at) => {
        const [left, right] = [x(at / points.length), x((at + 1) / points.length)];
        if (typeof value === "string") pen.fillRect(left, MARGIN.top - 6, Math.max(right - left, 2), 6);
        if (typeof value !== "number") return;
        outline.lineTo(left, y(value));
        outline.lineTo(right, y(value));
      });
      pen.stroke(outline);
      pen.fillStyle = ink;
      if (series.length > 1) pen.fillText(`\u25a0 ${name}`, x(0) + 90 * index, 7);
      outline.lineTo(x(1), y(0));
      outline.lineTo(x(0), y(0));
      pen.globalAlpha = 0.15;
      pen.fill(outline);
      pen.globalAlpha = 1;
    });
  }

  function describe(across) {
    const parts = series.map(([name, points]) => {
      const [label, value] = points[Math.floor(across * points.length)];
      return `${name}: ${format(value, widget.unit)} at ${label}`;
    });
    return parts.reverse().join("  |  ");
  }

  chart(figure, widget, axis, paint, describe);
}

function arena(figure, widget) {
  const buffers = widget.buffers.map(([name, size, offset, first, last]) => ({ name, size, offset, first, last }));
  const steps = largest(buffers.map((buffer) => buffer.last)) + 1;
  const axis = linearAxis(topOf(largest(buffers.map((each) => each.offset + each.size)), widget.limit), "bytes");

  function paint(pen, x, y) {
    pen.fillStyle = colour("main");
    buffers.forEach(({ size, offset, first, last }, index) => {
      const [left, top] = [x(first / steps), y(offset + size)];
      const [width, height] = [x((last + 1) / steps) - left, y(offset) - top];
      pen.globalAlpha = 0.45 + 0.15 * (index % 4); // tells neighbours apart
      pen.fillRect(left, top, width > 3 ? width - 1 : Math.max(width, 0.5), height > 3 ? height - 1 : height);
    });
  }

  function describe(across, up) {
    const step = Math.floor(across * steps);
    const found = buffers.find(
      ({ size, offset, first, last }) =>
        first <= step && step <= last && axis.place(offset) <= up && up < axis.place(offset + size),
    );
    return found ? `${FORMATS.bytes(found.size)} at offset ${FORMATS.count(found.offset)}: ${found.name}` : "";
  }

  chart(figure, { ...widget, unit: "bytes" }, axis, paint, describe);
}

// Only the rows in view exist in the document, so that the length of a table does not matter.
function table(figure, { title, columns, rows }) {
  const caption = figure.firstElementChild;
  const search = add(caption, "input", { type: "search", placeholder: "Search", ariaLabel: `Search ${title}` });
  const tally = add(caption, "output");
  const scroller = add(figure, "div", { className: "scroller", tabIndex: 0 });
  const grid = add(scroller, "table");
  const [head, body] = [grid.createTHead().insertRow(), grid.createTBody()];
  const kinds = columns.map(([, unit]) => (unit === "text" ? "" : "number"));
  const texts = new Map(rows.map((row) => [row, row.filter((_, at) => !kinds[at]).join("\n").toLowerCase()]));
  const alphabet = new Intl.Collator("en", { numeric: true });
  let [sorted, shown] = [rows, rows];

  function draw() {
    const first = Math.max(Math.min(Math.floor(scroller.scrollTop / ROW_HEIGHT), shown.length) - 15, 0);
    const inView = shown.slice(first, first + ROWS_DRAWN);
    grid.style.marginTop = `${first * ROW_HEIGHT}px`;
    grid.style.marginBottom = `${(shown.length - first - inView.length) * ROW_HEIGHT}px`;
    body.replaceChildren();
    for (const row of inView) {
      const line = body.insertRow();
      row.forEach((value, at) => {
        const text = format(value, columns[at][1]);
        add(line, "td", { textContent: text, title: text, className: kinds[at] });
      });
    }
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    shown = sorted.filter((row) => words.every((word) => texts.get(row).includes(word)));
    tally.value = `${FORMATS.count(shown.length)} of ${FORMATS.count(rows.length)}`;
    scroller.scrollTop = 0;
    draw();
  }

  function sort(cell, at) {
    const descending = cell.ariaSort ? cell.ariaSort === "ascending" : Boolean(kinds[at]) && at > 0;
    for (const other of head.cells) other.ariaSort = null;
    cell.ariaSort = descending ? "descending" : "ascending";
    // Among numbers, nothing sorts lowest, and a word such as "nan" highest.
    const rank = (value) => (typeof value === "string" ? Number.MAX_VALUE : (value ?? -Number.MAX_VALUE));
    const compare = kinds[at] ? (a, b) => rank(a) - rank(b) : alphabet.compare;
    sorted = [...rows].sort((a, b) => (descending ? -1 : 1) * compare(a[at], b[at]));
    filter();
  }

  columns.forEach(([name], at) => {
    const cell = add(head, "th", { className: kinds[at] });
    add(cell, "button", { textContent: name }).addEventListener("click", () => sort(cell, at));
  });
  search.addEventListener("input", filter);
  scroller.addEventListener("scroll", draw);
  filter();
}

for (const data of document.querySelectorAll("figure > script")) {
  const widget = JSON.parse(data.textContent);
  ({ lines, arena, table })[widget.type](data.parentElement, widget);
}
