"use strict";

// A phone shows no scroll bars, so each box that scrolls says what it hides, and shades that edge.

const SIDES = { left: "←", right: "→", top: "↑", bottom: "↓" };
const SLACK = 1.5; // pixels, since sizes are rounded

function hiddenSides(box) {
  const beyond = {
    left: box.scrollLeft,
    right: box.scrollWidth - box.clientWidth - box.scrollLeft,
    top: box.scrollTop,
    bottom: box.scrollHeight - box.clientHeight - box.scrollTop,
  };
  return Object.keys(SIDES).filter((side) => beyond[side] > SLACK);
}

// The part of a box that the fixed header and the fixed names leave free.
function freePart(box) {
  const { left, right, top, bottom } = box.getBoundingClientRect();
  const corner = box.querySelector("thead tr > :first-child")?.getBoundingClientRect();
  return { left: corner?.right ?? left, right, top: corner?.bottom ?? top, bottom };
}

// As "2 more columns". One that is cut counts too.
function hiddenOn(box, side, free) {
  const sideways = side === "left" || side === "right";
  const selector = sideways ? "thead tr > :not(:first-child)" : "tbody tr, li, .row:not([hidden])";
  const outwards = side === "left" || side === "top" ? -1 : 1;
  const count = [...box.querySelectorAll(selector)].filter(
    (item) => outwards * (item.getBoundingClientRect()[side] - free[side]) > SLACK,
  ).length;
  if (!count) return "more";
  return `${count.toLocaleString("en")} more ${sideways ? "column" : "row"}${count > 1 ? "s" : ""}`;
}

function watchScrolling(box) {
  const frame = Object.assign(document.createElement("div"), { className: "frame" });
  const hint = Object.assign(document.createElement("p"), { className: "more" });
  box.before(hint, frame);
  frame.append(box);

  function update() {
    const sides = hiddenSides(box);
    const free = freePart(box);
    const phrases = sides.map((side) => `${hiddenOn(box, side, free)}\u00a0${SIDES[side]}`);
    hint.hidden = !sides.length;
    hint.textContent = phrases.join(", ");
    frame.dataset.more = sides.join(" ");
    frame.style.setProperty("--names", `${free.left - box.getBoundingClientRect().left}px`);
  }

  box.addEventListener("scroll", update);
  // The content's size changes with a search, and the box's with the window or a fold that opens.
  const observer = new ResizeObserver(update);
  for (const element of [box, ...box.children]) observer.observe(element);
  update();
}

document.querySelectorAll(".scroll").forEach(watchScrolling);
