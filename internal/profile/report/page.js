"use strict";
// Whatever comes from the program is put into the page as text, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
for (const list of ["findings", "notes", "ranks", "cells", "sizes", "sites"]) data[list] ??= [];
const byId = id => document.getElementById(id);
const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name);
const sum = values => values.reduce((a, b) => a + b, 0);
const largest = values => values.reduce((a, b) => Math.max(a, b), 0);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
}

const count = n => n.toLocaleString("en-US");
const figure = (x, unit) => x.toFixed(x < 9.95 ? 1 : 0) + " " + unit;
const duration = ns => ns === 0 ? "0" : ns < 999.5e3 ? figure(ns / 1e3, "µs") : ns < 999.5e6 ? figure(ns / 1e6, "ms") : figure(ns / 1e9, "s");
function size(bytes) {
  const power = Math.floor(Math.log2(bytes) / 10);
  return bytes < 1024 ? bytes + " B" : figure(bytes / 1024 ** power, " KMGTPE"[power] + "iB");
}
const round = text => text.replace(".0 ", " ");
const ranksFrom = (first, n) => n === 1 || first === data.size - 1 ? `rank ${first}` : `ranks ${first}–${Math.min(first + n, data.size) - 1}`;

function addKey(legend, name, text) {
  const key = add(legend, "span");
  add(key, "i").style.background = `var(--${name})`;
  key.append(text);
}

// chart keeps a canvas drawn. Draw returns a function that describes a point, for the tip under the mouse.
function chart(id, label, draw) {
  const canvas = add(byId(id), "canvas"), tip = byId("tip");
  Object.assign(canvas, {role: "img", ariaLabel: label});
  let describe;
  const redraw = () => {
    const {clientWidth: width, clientHeight: height} = canvas, pen = canvas.getContext("2d");
    Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {font: "12px system-ui, sans-serif", textBaseline: "middle"});
    describe = draw(pen, width, height);
  };
  redraw();
  new ResizeObserver(redraw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  canvas.onmouseleave = () => tip.hidden = true;
  canvas.onmousemove = event => {
    const box = canvas.getBoundingClientRect();
    tip.textContent = describe(event.clientX - box.left, event.clientY - box.top) ?? "";
    tip.hidden = tip.textContent === "";
    tip.style.left = Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20) + "px";
    tip.style.top = event.clientY + 16 + "px";
  };
}

function write(pen, text, x, y, textAlign = "center", fillStyle = colour("faint")) {
  Object.assign(pen, {textAlign, fillStyle}).fillText(text, x, y);
}

// fill keeps to whole pixels, so that thin neighbours leave no seams.
function fill(pen, style, x, y, width, height) {
  const snap = v => Math.round(v * devicePixelRatio) / devicePixelRatio;
  pen.fillStyle = style;
  pen.fillRect(snap(x), snap(y), snap(x + width) - snap(x), snap(y + height) - snap(y));
}

// ticks is every first, second, fourth or further of n items, so that their labels have room.
function ticks(n, width, room) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(room / width)), 0);
  return Array.from({length: Math.ceil(n / step)}, (_, i) => i * step);
}

function showFindings() {
  document.title = data.program + " – Oriel profile";
  byId("program").textContent = data.program;
  byId("outline").textContent = data.outline;
  for (const finding of data.findings) {
    const item = add(byId("findings"), "li");
    add(item, "p", finding.problem, "problem");
    add(item, "p", finding.advice, "advice");
  }
  if (data.findings.length === 0 && data.ranks.length > 0) add(byId("notes"), "p", data.noFindings, "note");
  for (const note of data.notes) add(byId("notes"), "p", note, "note");
}

// A cell has the colour of the engine that carried most of its bytes, and is stronger the more there were.
function showHeatMap() {
  const n = Math.ceil(data.size / data.bin), cells = new Map(), totals = new Map();
  for (const [from, to, index, bytes] of data.cells.toSorted((a, b) => b[3] - a[3])) {
    const engine = data.engines[index], cell = cells.get(from * n + to) ?? {from, to, engine, bytes: 0, parts: []};
    cell.bytes += bytes;
    cell.parts.push(`${size(bytes)} by ${engine}`);
    cells.set(from * n + to, cell);
    totals.set(engine, (totals.get(engine) ?? 0) + bytes);
  }
  const all = [...cells.values()], most = largest(all.map(c => c.bytes)), least = all.reduce((a, c) => Math.min(a, c.bytes), most);
  const strength = bytes => 0.12 + 0.88 * Math.sqrt(bytes / most);
  const legend = byId("engines");
  for (const [engine, bytes] of totals) addKey(legend, engine, `${engine} ${size(bytes)}`);
  if (least < most) {
    const scale = add(legend, "span", "0");
    add(scale, "i", "", "ramp").style.background = `linear-gradient(to right, var(--empty), var(--${all[0].engine}))`;
    scale.append(size(most));
  }
  if (all.length === 0) add(legend, "span", "No bytes were moved.");
  if (data.bin > 1) add(legend, "span", `${data.bin} × ${data.bin} ranks in a cell`);

  chart("heat", "Bytes from each rank to each rank", (pen, width, height) => {
    const left = 26 + 7 * String(data.size).length, top = 36, side = Math.min(width - left, height - top) / n, gap = side > 12 ? 2 : 0;
    const colours = new Map([...totals.keys()].map(engine => [engine, colour(engine)]));
    const box = (style, from, to) => fill(pen, style, left + to * side, top + from * side, side - gap, side - gap);
    if (gap === 0) fill(pen, colour("empty"), left, top, n * side, n * side);
    else for (let i = 0, empty = colour("empty"); i < n * n; i++) box(empty, Math.floor(i / n), i % n);
    for (const cell of all) {
      pen.globalAlpha = strength(cell.bytes);
      box(colours.get(cell.engine), cell.from, cell.to);
      pen.globalAlpha = 1;
      if (side < 52) continue;
      const x = left + (cell.to + 0.5) * side, y = top + (cell.from + 0.5) * side, ink = colour(strength(cell.bytes) > 0.68 ? "card" : "ink");
      write(pen, size(cell.bytes), x, y - 8, "center", ink);
      write(pen, cell.engine, x, y + 8, "center", ink);
    }
    for (const i of ticks(n, side, 12 + 8 * String(data.size).length)) {
      write(pen, i * data.bin, left + (i + 0.5) * side, top - 9);
      write(pen, i * data.bin, left - 6, top + (i + 0.5) * side, "right");
    }
    write(pen, "to rank", left + n * side / 2, 8);
    pen.rotate(-Math.PI / 2);
    write(pen, "from rank", -top - n * side / 2, 8);
    return (x, y) => {
      const from = Math.floor((y - top) / side), to = Math.floor((x - left) / side);
      if (Math.min(from, to) < 0 || Math.max(from, to) >= n) return null;
      return [`${ranksFrom(from * data.bin, data.bin)} to ${ranksFrom(to * data.bin, data.bin)}`, ...cells.get(from * n + to)?.parts ?? ["nothing"]].join("\n");
    };
  });
}

// Where there are more ranks than pixels, a column shows the busiest of its ranks: that is the one the others wait for.
function showRanks() {
  const parts = ["computing", "moving", "waiting"], totals = parts.map((_, i) => sum(data.ranks.map(r => r[i + 1])));
  parts.forEach((part, i) => addKey(byId("split"), part, `${part} ${Math.round(100 * totals[i] / (sum(totals) || 1))}%`));
  const longest = largest(data.ranks.map(r => sum(r.slice(1)))) || 1;
  chart("ranks", "Each rank's time, split into computing, moving and waiting", (pen, width, height) => {
    const left = 54, top = 8, bottom = height - 36, bin = Math.ceil(data.size / Math.max((width - left) / 2, 1)), n = Math.ceil(data.size / bin);
    const columns = [], side = (width - left) / n, gap = side > 6 ? side / 5 : 0, colours = parts.map(colour);
    for (const r of data.ranks) {
      const i = Math.floor(r[0] / bin);
      if (!columns[i] || r[1] + r[2] > columns[i][1] + columns[i][2]) columns[i] = r;
    }
    for (const share of [0, 0.5, 1]) {
      const y = bottom - share * (bottom - top);
      fill(pen, colour("rule"), left, y, width - left, 1);
      write(pen, duration(share * longest), left - 6, y, "right");
    }
    columns.forEach((r, i) => {
      let y = bottom;
      colours.forEach((style, part) => {
        const tall = r[part + 1] / longest * (bottom - top);
        fill(pen, style, left + i * side + gap / 2, y -= tall, side - gap, tall);
      });
    });
    const perRank = side / bin;
    for (const rank of ticks(data.size, perRank, 14 + 8 * String(data.size).length)) write(pen, rank, left + (rank + 0.5) * perRank, bottom + 11);
    write(pen, bin > 1 ? `rank (a column shows the busiest of ${bin})` : "rank", (left + width) / 2, height - 8);
    return x => {
      const r = columns[Math.floor((x - left) / side)];
      return r && [`rank ${r[0]}`, ...parts.map((part, i) => `${part} ${duration(r[i + 1])}`)].join("\n");
    };
  });
}

function showSizes() {
  const first = Math.min(Math.max(data.sizes.findIndex(n => n > 0), 0), 3), n = Math.max(data.sizes.length - first, 8), most = largest(data.sizes) || 1;
  const brief = new Intl.NumberFormat("en-US", {notation: "compact"});
  chart("sizes", "The number of operations and messages of each size", (pen, width, height) => {
    const left = 10, top = 16, bottom = height - 36, side = (width - 2 * left) / n;
    fill(pen, colour("rule"), 0, bottom, width, 1);
    data.sizes.slice(first).forEach((transfers, i) => {
      if (transfers === 0) return;
      const tall = Math.max(transfers / most * (bottom - top), 2);
      fill(pen, colour("moving"), left + (i + 0.1) * side, bottom - tall, 0.8 * side, tall);
      if (side > 26 || transfers === most) write(pen, brief.format(transfers), left + (i + 0.5) * side, bottom - tall - 8, "center", colour("ink"));
    });
    for (const i of ticks(n, side, 56)) write(pen, round(size(2 ** (first + i))), left + (i + 0.5) * side, bottom + 11);
    write(pen, "how many were up to each size", width / 2, height - 8);
    return x => {
      const power = first + Math.floor((x - left) / side);
      return data.sizes[power] ? `${count(data.sizes[power])} of up to ${round(size(2 ** power))}` : null;
    };
  });
}

function showSites() {
  const columns = {call: String, where: String, ranks: count, calls: count, bytes: size, time: duration, waiting: duration};
  const table = byId("sites"), head = table.tHead.rows[0], longest = largest(data.sites.map(s => s.time)) || 1;
  const rows = data.sites.map(site => {
    const row = document.createElement("tr");
    for (const [key, format] of Object.entries(columns)) add(row, "td", format(site[key]));
    row.cells[1].title = site.file;
    const bar = add(add(row, "td"), "div", "", "bar");
    for (const [part, time] of [["moving", site.time - site.waiting], ["waiting", site.waiting]]) {
      Object.assign(add(bar, "span").style, {width: 100 * time / longest + "%", background: `var(--${part})`});
    }
    return {site, row};
  });
  const sort = (key, heading) => {
    const isText = columns[key] === String, ascending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
    for (const other of head.cells) other.ariaSort = null;
    heading.ariaSort = ascending ? "ascending" : "descending";
    const compare = isText ? new Intl.Collator("en", {numeric: true}).compare : (a, b) => a - b;
    rows.sort((a, b) => (ascending ? 1 : -1) * compare(a.site[key], b.site[key]));
    table.tBodies[0].replaceChildren(...rows.map(r => r.row));
  };
  for (const key of Object.keys(columns)) {
    const heading = add(head, "th");
    add(heading, "button", key).onclick = () => sort(key, heading);
    if (key === "time") sort(key, heading);
  }
  add(head, "th");
}

showFindings();
showSites();
showHeatMap();
showRanks();
showSizes();
