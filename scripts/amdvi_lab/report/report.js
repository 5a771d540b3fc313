// SPDX-License-Identifier: GPL-2.0-or-later
// The report's two plots. A mark's text is the guest's, so it is only ever drawn or set as text.
"use strict";

const element = (id) => document.getElementById(id);
const { lanes, marks } = JSON.parse(element("data").textContent);
const COLOURS = {
  edit: "#9aa2b1", map: "#12a5b8", unmap: "#8b5a2b",
  translation: "#1a9a6c", "page-request": "#8a56c2", invalidation: "#1f6fd6",
  fault: "#e58a00", marker: "#1c2330", finding: "#c4162a",
};
const LEFT = 140, RIGHT = 10, AXIS = 22, LANE = 20, PLOT = 260, EVERYTHING = "0xffffffffffffffff";
const usedLanes = lanes.filter((lane) => marks.some((mark) => mark.lane === lane));
// Later lanes matter more, so they are drawn on top and win under the pointer.
marks.sort((a, b) => lanes.indexOf(a.lane) - lanes.indexOf(b.lane));

function spanOf(some) {
  const [from, to] = some.reduce(
    ([least, most], mark) => [Math.min(least, mark.time), Math.max(most, mark.time)],
    [some[0]?.time ?? 0, 0]);
  const margin = (to - from) / 20 || 1e-6;
  return [Math.max(from - margin, 0), to + margin];
}

let view;
const inView = (mark) => mark.time >= view[0] && mark.time <= view[1];

function openHistory(number) {
  if (number) {
    element(`history-${number}`).open = true;
    location.hash = `history-${number}`;
  }
}

class Plot {
  constructor(id, height) {
    this.canvas = element(id);
    this.height = height;
    this.canvas.style.height = `${height + AXIS}px`;
    this.canvas.onpointerdown = (event) => {
      this.dragFrom = event.offsetX;
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => this.point(event.offsetX, event.offsetY);
    this.canvas.onpointerup = (event) => {
      if (Math.abs(event.offsetX - this.dragFrom) > 3) {
        view = [this.timeAt(this.dragFrom), this.timeAt(event.offsetX)].sort((a, b) => a - b);
      } else {
        openHistory(this.markAt(event.offsetX, event.offsetY)?.history);
      }
      this.dragFrom = undefined;
      draw();
    };
  }

  xOf(time) { return LEFT + (time - view[0]) / (view[1] - view[0]) * this.width; }

  timeAt(x) { return view[0] + (x - LEFT) / this.width * (view[1] - view[0]); }

  clear() {
    this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
    this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
    this.width = this.canvas.clientWidth - LEFT - RIGHT;
    this.pen = this.canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "12px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    this.boxes = [];
    this.fill("#f5f6f8", LEFT, 0, this.width, this.height);

    const order = Math.max(Math.floor(Math.log10((view[1] - view[0]) / 4)), -9);
    const step = 10 ** order * ([1, 2].find((n) => (view[1] - view[0]) / 10 ** order / n < 11) ?? 5);
    for (let n = Math.ceil(view[0] / step); n * step <= view[1]; n++) {
      const x = this.xOf(n * step);
      this.fill("#dde0e6", x, 0, 1, this.height + 4);
      this.label((n * step).toFixed(Math.max(-order, 0)), x, this.height + 13, "center");
    }
  }

  fill(colour, ...box) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(...box);
  }

  label(text, x, y, align = "right", colour = "#5a6373") {
    this.pen.fillStyle = colour;
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  mark(mark, top, height, faint = false) {
    const x = this.xOf(mark.time);
    const width = faint ? 1 : ["finding", "fault"].includes(mark.lane) ? 5 : 3;
    this.fill(COLOURS[mark.lane] + (faint ? "55" : "dd"), x - width / 2, top, width, height);
    this.boxes.push({ mark, x, top, bottom: top + height });
  }

  markAt(x, y) {
    let best = { distance: 6 };
    for (const box of this.boxes) {
      const distance = Math.round(Math.abs(box.x - x) + Math.max(box.top - y, y - box.bottom, 0));
      if (distance <= best.distance) best = { distance, mark: box.mark };
    }
    return best.mark;
  }

  point(x, y) {
    if (this.dragFrom !== undefined) {
      draw();
      this.fill("#1f6fd622", this.dragFrom, 0, x - this.dragFrom, this.height);
      return;
    }
    const mark = this.markAt(x, y);
    element("hovered").textContent = mark?.text ?? "";
    this.canvas.style.cursor = mark?.history ? "pointer" : "";
  }
}

const timeline = new Plot("timeline", Math.max(usedLanes.length, 1) * LANE);
const addresses = new Plot("addresses", PLOT);

function drawTimeline(shown) {
  timeline.clear();
  usedLanes.forEach((lane, row) =>
    timeline.label(`${lane}s`, LEFT - 8, (row + 0.5) * LANE, "right", COLOURS[lane]));
  let labelledTo = 0;
  for (const mark of shown) {
    const top = usedLanes.indexOf(mark.lane) * LANE, x = timeline.xOf(mark.time);
    timeline.mark(mark, top + 3, LANE - 6);
    if (mark.label && x > labelledTo) {
      const text = mark.label.slice(0, 24);
      timeline.label(text, x + 5, top + LANE / 2, "left");
      labelledTo = x + 8 + timeline.pen.measureText(text).width;
    }
  }
}

// Addresses are far apart, so the axis is by rank: each page that starts or ends a range has a row.
function drawAddresses(shown) {
  const isWhole = (mark) => mark.first === "0x0" && mark.last === EVERYTHING;
  const pageOf = (address) => BigInt(address) >> 12n << 12n;
  const here = shown.filter((mark) => String(mark.domain) === element("domain").value);
  const ends = here.filter((mark) => !isWhole(mark)).flatMap((mark) => [mark.first, mark.last]);
  const pages = [...new Set(ends.map(pageOf))].sort((a, b) => (a < b ? 1 : -1));
  const row = PLOT / (pages.length || 1);
  const tops = new Map(pages.map((page, rank) => [page, rank * row]));

  addresses.clear();
  for (let rank = 0; rank < pages.length; rank += Math.ceil(LANE / row)) {
    const y = Math.min(Math.max((rank + 0.5) * row, 6), PLOT - 6);
    addresses.label(`0x${pages[rank].toString(16)}`, LEFT - 8, y);
  }
  for (const mark of here) {
    if (isWhole(mark)) {
      addresses.mark(mark, 0, PLOT, true);
    } else {
      const top = tops.get(pageOf(mark.last)), bottom = tops.get(pageOf(mark.first)) + row;
      const gap = row > 8 ? 2 : 0;
      addresses.mark(mark, top + gap, Math.max(bottom - top - 2 * gap, 3));
    }
  }
}

function draw() {
  const shown = marks.filter(inView);
  drawTimeline(shown);
  drawAddresses(shown);
}

// Open on the first finding, or else on the faults, or else on the whole run and the busiest domain.
const byDomain = Map.groupBy(marks.filter((mark) => "domain" in mark), (mark) => mark.domain);
for (const [domain, some] of [...byDomain].sort((a, b) => b[1].length - a[1].length)) {
  element("domain").add(new Option(`${domain} (${some.length} marks)`, domain));
}
const first = marks.find((mark) => mark.lane === "finding" && "domain" in mark);
const fault = marks.find((mark) => mark.lane === "fault" && "domain" in mark);
view = spanOf(marks);
if (first) {
  const margin = Math.max(first.time - first.since, 0.004);
  view = [Math.max(first.since - margin, 0), first.time + margin];
  element("domain").value = first.domain;
} else if (fault) {
  const own = marks.filter((mark) => mark.domain === fault.domain);
  const faults = spanOf(own.filter((mark) => mark.lane === "fault"));
  const margin = Math.max(faults[1] - faults[0], 0.05);
  view = spanOf(own.filter((mark) => mark.time > faults[0] - margin && mark.time < faults[1] + margin));
  element("domain").value = fault.domain;
}

element("whole").onclick = () => { view = spanOf(marks); draw(); };
element("domain").onchange = window.onresize = draw;
draw();
