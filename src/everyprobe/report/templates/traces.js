"use strict";

const { rows, rate, traces } = JSON.parse(document.getElementById("traces").textContent);
const levels = traces.map((text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)));
const [zoom, move] = ["zoom", "move"].map((id) => document.getElementById(id));
const BUCKETS = 600, FEWEST_POINTS = 50;

function outline(values) {
  const count = Math.min(BUCKETS, values.length), highs = [], lows = [];
  for (let i = 0; i < count; i++) {
    const ends = [i, i + 1].map((at) => Math.floor(at * values.length / count));
    const own = values.subarray(...ends), x = (100 * i / (count - 1)).toFixed(2);
    highs.push(`${x},${(100 - own.reduce((a, b) => Math.max(a, b)) / 2.55).toFixed(1)}`);
    lows.push(`${x},${(100 - own.reduce((a, b) => Math.min(a, b)) / 2.55).toFixed(1)}`);
  }
  return [...highs, ...lows.reverse()].join(" ");
}

function ticks(start, end) {
  const rough = (end - start) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((size) => power * size >= rough * 0.999), marks = [];
  for (let n = Math.ceil(start / step); n * step <= end; n++) {
    const mark = document.createElement("span");
    mark.style.left = `${100 * (n * step - start) / (end - start)}%`;
    mark.textContent = Number((n * step).toPrecision(9));
    marks.push(mark);
  }
  return marks;
}

function draw() {
  const total = levels[0].length, fewest = Math.min(FEWEST_POINTS, total);
  const count = Math.round(total * (fewest / total) ** zoom.value);
  const first = Math.round((total - count) * move.value);
  const [start, end] = [first, first + count].map((at) => at * rows / total / rate);
  document.querySelector(".zoom output").textContent = [start, end]
    .map((time) => Number(time.toPrecision(5))).join(" to ");
  document.querySelectorAll(".trace polygon").forEach((shape, i) => {
    shape.setAttribute("points", outline(levels[i].subarray(first, first + count)));
  });
  document.querySelectorAll(".trace .ticks").forEach((axis) => axis.replaceChildren(...ticks(start, end)));
}

zoom.addEventListener("input", draw);
move.addEventListener("input", draw);
addEventListener("pageshow", draw);
